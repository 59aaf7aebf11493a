# A YOLO checkpoint beside its ONNX export. First run: python configs/ultralytics/train.py
vars: {data: data}
models:
  yolo:
    checkpoints: ${vars.data}/train/weights/best.pt
    predictor: {_target_: gridrank.predictors.Ultralytics}
  export:
    checkpoints: ${vars.data}/train/weights/best.onnx
    predictor: {_target_: gridrank.predictors.Onnx}
suites:
  shapes:
    task: bbox
    ground_truth: ${vars.data}/val.json
    images: ${vars.data}/images/val
