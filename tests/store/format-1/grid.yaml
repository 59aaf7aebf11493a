store: results
checkpoints: checkpoints/*.json
predictor:
  _target_: toy_model.Model
  handicap: 0
suites:
  toy:
    task: classification
    ground_truth: truth.csv
    condition_axis: weather
  boxes:
    task: bbox
    ground_truth: gt.json
    predictions: exact.json
resamples: 20
batch_size: 2
