#!/bin/bash
# Run a grid as a plain job array, each task taking its share of the cells, then rank it:
#
#   array=$(sbatch --parsable --array=0-7 slurm/array.sbatch GRID.yaml)
#   sbatch --dependency="afterany:${array%%;*}" slurm/fan-in.sbatch GRID.yaml
#
# Number the tasks without gaps. Add your own options, such as --partition and --gres, to sbatch.
# The jobs find gridrank on your PATH, so add --export=ALL if your site sets SBATCH_EXPORT=NONE.
#SBATCH --job-name=grid-share
#SBATCH --requeue
set -euo pipefail

share=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT
exec gridrank run "$@" --share "$share"
