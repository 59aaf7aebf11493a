# Detectron2 in an environment of its own. Set these four, here or as vars.NAME=PATH.
vars:
  python: /opt/detectron2/bin/python
  run: output                 # what training wrote: config.yaml and model_*.pth
  ground_truth: val.json
  images: val
models:
  detectron2:
    checkpoints: ${vars.run}/model_*.pth
    predictor:
      _target_: gridrank.predictors.Command
      command:
        - ${vars.python}
        - predict.py
        - ${vars.run}/config.yaml
        - "{checkpoint}"
        - "{samples}"
        - "{output}"
        - "{device}"
    options: {category_map: zero-based}
suites:
  val: {task: bbox, ground_truth: "${vars.ground_truth}", images: "${vars.images}"}
