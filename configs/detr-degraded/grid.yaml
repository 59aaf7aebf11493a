# Real DETR detections on 50 COCO images, ranked against degraded copies of themselves.
#
#   python configs/detr-degraded/prepare.py FOLDER    # has instances.json and DETR's results
#   gridrank run configs/detr-degraded/grid.yaml
store: results

suites:
  scenes:
    task: bbox
    ground_truth: data/instances.json
    manifest: data/scenes.csv
    condition_axis: scene       # the manifest's other axis, `people`, is reported as slices
    predictions: data/predictions/*.json
