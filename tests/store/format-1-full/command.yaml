resamples: 20
checkpoints: team.parquet
predictor:
  _target_: gridrank.predictors.Command
  command:
  - sh
  - copy.sh
  - '{checkpoint}'
  - '{output}'
  timeout: 60
  output: rows.parquet
suites:
  photos:
    task: classification
    ground_truth: table.jsonl
    condition_axis: weather
    images: images
