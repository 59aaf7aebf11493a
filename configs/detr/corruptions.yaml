# DETR under all the common corruptions. That is 4,800 predictions, so use a GPU or a cluster.
#
#   gridrank run configs/detr/corruptions.yaml --dry-run
defaults:
  - grid
  - ../corruptions/common@suites.coco
  - _self_

store: results/corruptions
