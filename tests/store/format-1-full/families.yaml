resamples: 20
checkpoints: recall
predictor:
  _target_: models.Recall
  skill: 0.7
  revision: 2
suites:
  bbox:
    task: bbox
    ground_truth: coco.json
    images: images
    manifest: manifest.csv
    condition_axis: weather
    group_axis: drive
    aggregation: pooled
  segm:
    task: segm
    ground_truth: coco.json
    images: images
    manifest: manifest.csv
    condition_axis: weather
  boundary:
    task: boundary
    ground_truth: coco.json
    images: images
    manifest: manifest.csv
    condition_axis: weather
  keypoints:
    task: keypoints
    ground_truth: coco.json
    images: images
    options:
      sigmas:
      - 0.05
      - 0.05
  classification:
    task: classification
    ground_truth: table.jsonl
    condition_axis: weather
  angular:
    task: angular
    ground_truth: table.jsonl
    condition_axis: weather
  beam:
    task: beam
    ground_truth: table.jsonl
    condition_axis: weather
  vector:
    task: vector
    ground_truth: table.jsonl
    condition_axis: weather
  qa:
    task: qa
    ground_truth: table.jsonl
    condition_axis: weather
  caption:
    task: caption
    ground_truth: table.jsonl
    condition_axis: weather
