checkpoints: checkpoints/*
predictor: {_target_: model.Model, config: model.cfg}
resamples: 0
suites:
  count: {task: classification, ground_truth: truth.csv}
