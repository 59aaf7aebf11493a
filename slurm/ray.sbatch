#!/bin/bash
# Run a grid on a Ray cluster that lives and ends with this allocation:
#
#   sbatch --nodes=4 --cpus-per-task=16 --gpus-per-node=4 slurm/ray.sbatch GRID.yaml
#
# The home folder must be shared, because every node reads Ray's token from it.
# The job finds gridrank on your PATH, so add --export=ALL if your site sets SBATCH_EXPORT=NONE.
#SBATCH --job-name=grid-ray
#SBATCH --ntasks-per-node=1
set -euo pipefail

export RAY_AUTH_MODE=token # without it, older Rays let anybody on the network run code as you
export RAY_USAGE_STATS_ENABLED=0
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp} # a job's TMPDIR is often too long for Ray's sockets
ray get-auth-token --generate >/dev/null

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address_of() {
    local name
    name=$(scontrol show node "$1" | grep -oP 'NodeAddr=\K\S+')
    getent ahostsv4 "$name" | awk 'NR == 1 { print $1 }'
}
head=$(address_of "${nodes[0]}")

# Ray ignores what SLURM granted, so each node is told. No `ray stop`: it would end other jobs' Rays.
# --export=ALL: srun inherits a narrower --export from sbatch, and would drop the variables above.
start_on() {
    # shellcheck disable=SC2016
    srun --nodes=1 --ntasks=1 --nodelist="$1" --export=ALL \
        --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" bash -c '
        exec ray start --block --num-cpus="${SLURM_CPUS_PER_TASK:-1}" \
            --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --object-store-memory=100000000 \
            --min-worker-port=0 --max-worker-port=0 "$@"' \
        ray --node-ip-address="$(address_of "$1")" "${@:2}" &
}
start_on "${nodes[0]}" --head --port="$port" --include-dashboard=false --disable-usage-stats
for _ in {1..120}; do (: </dev/tcp/"$head/$port") 2>/dev/null && break || sleep 1; done
for node in "${nodes[@]:1}"; do start_on "$node" --address="$head:$port"; done

gridrank run "$@" executor=ray "executor.address='$head:$port'" executor.nodes="${#nodes[@]}"
