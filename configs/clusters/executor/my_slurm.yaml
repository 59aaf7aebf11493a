# A cluster profile. Copy the `executor` folder beside your grid, put in your site's names, and
# choose it with `executor=my_slurm`.
defaults:
  - slurm

predict:
  partition: gpu
  gres: gpu:1
  cpus: 2                       # leave it out for the GPU's share of its node, up to 8
  memory: 4G
  time: 2:00:00
  array_parallelism: 32
  # account: my_lab
  # qos: preemptible
  # constraint: a100
  # setup: [module load cuda]
  # sbatch: {exclude: node17}

# The fan-in job takes these too, unless `fan_in` says otherwise.
score:
  partition: cpu
  memory: 2G
  time: 30                      # minutes
  # gpus: 1                     # if your QOS takes only jobs with a GPU
