resamples: 20
checkpoints: network.pt
predictor:
  _target_: gridrank.predictors.TorchModule
  module:
    _target_: network.build
  labels:
  - door
  - wall
suites:
  photos:
    task: classification
    ground_truth: table.jsonl
    condition_axis: weather
    images: images
