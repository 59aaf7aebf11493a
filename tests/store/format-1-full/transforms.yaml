resamples: 20
checkpoints: recall
predictor:
  _target_: models.Recall
  skill: 0.7
suites:
  corrupted:
    task: bbox
    ground_truth: coco.json
    images: images
    corruptions:
    - gaussian_noise
    - spatter
    severities:
    - 4
    - 1
    transforms:
      dusk:
        _target_: models.darken
        severities:
        - 3
        - 0.5
      dim:
        _target_: models.darken
        floor: 8
