# Does a larger input help DETR under corruption? Each size is one row of the board.
# It needs the `transformers` and `corruptions` extras.
#
#   gridrank run configs/detr/sizes.yaml -m predictor.size=200,320
defaults:
  - grid
  - _self_

store: results/sizes
predictor:
  size: 320
suites:
  coco:
    corruptions: [gaussian_noise, defocus_blur, contrast]
    severities: [2, 4]
