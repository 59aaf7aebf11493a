# DETR from the Hugging Face Hub on 50 images of COCO val2017. It needs the `transformers` extra.
#
#   gridrank run configs/detr/grid.yaml limit=4    # a trial
#   gridrank run configs/detr/grid.yaml            # AP 0.466
#
# vars.data=DIR names another folder with instances.json and images/.
store: results
checkpoints:
  detr: hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
predictor:
  _target_: gridrank.predictors.TransformersDetector
  size: 800                           # the shorter side of the model's input
vars:
  data: ${oc.env:GRIDRANK_SHARED,../../../shared}/data/coco-val2017-50
suites:
  coco:
    task: bbox
    ground_truth: ${vars.data}/instances.json
    images: ${vars.data}/images
