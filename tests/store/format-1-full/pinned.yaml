resamples: 20
checkpoints: recall
predictor:
  _target_: models.Recall
  skill: 0.7
suites:
  pinned:
    task: classification
    ground_truth: table.jsonl
    condition_axis: weather
    images: images
    file: suite.json
