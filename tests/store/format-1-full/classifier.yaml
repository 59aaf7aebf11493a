resamples: 20
checkpoints: classifier
predictor:
  _target_: gridrank.predictors.TransformersClassifier
suites:
  photos:
    task: classification
    ground_truth: table.jsonl
    condition_axis: weather
    images: images
