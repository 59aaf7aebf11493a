resamples: 20
checkpoints: reports.json
predictor:
  _target_: gridrank.predictors.Command
  command:
  - sh
  - copy.sh
  - '{checkpoint}'
  - '{output}'
  timeout: 60
  returns: scores
suites:
  theirs:
    file: theirs.yaml
    images: images
    splits: &id001
      day: day.txt
      night: night.txt
  inline:
    task: semantic
    ground_truth: labels
    options: &id002
      classes:
      - sky
      - road
    splits: *id001
    metrics:
    - mIoU
  labelled:
    file: labelled.yaml
    images: images
    splits: *id001
    task: semantic
    ground_truth: labels
    options: *id002
