# The demo's grid with cluster profiles beside it. After `gridrank demo`:
#
#   gridrank run configs/clusters/grid.yaml                      on this machine
#   gridrank run configs/clusters/grid.yaml executor=my_slurm    on SLURM
#   gridrank run configs/clusters/grid.yaml executor=my_ray      on Ray
vars:
  demo: ../../demo

store: results
checkpoints: ${vars.demo}/checkpoints/{recipe}/seed_{seed}.json
predictor:
  _target_: gridrank.demo.detector.Detector

suites:
  weather:
    task: bbox
    ground_truth: ${vars.demo}/truth.json
    images: ${vars.demo}/images
    manifest: ${vars.demo}/weather.csv
    condition_axis: weather
