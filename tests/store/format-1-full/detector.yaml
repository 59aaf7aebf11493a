resamples: 20
checkpoints: detector
predictor:
  _target_: gridrank.predictors.TransformersDetector
suites:
  boxes:
    task: bbox
    ground_truth: coco.json
    images: images
