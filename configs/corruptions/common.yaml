# The common corruptions of Hendrycks and Dietterich (2019), at five severities: 96 passes over
# the images in all. It needs the `corruptions` extra.
#
# Add it to any suite with images through the grid's defaults list (docs/reference/corruptions.md):
#
#   defaults:
#     - corruptions/common@suites.robustness
#     - _self_
corruptions:
  - gaussian_noise
  - shot_noise
  - impulse_noise
  - defocus_blur
  - glass_blur
  - motion_blur
  - zoom_blur
  - snow
  - frost
  - fog
  - brightness
  - contrast
  - elastic_transform
  - pixelate
  - jpeg_compression
  # These four are held out: shown, but not part of mPC. Tune on them.
  - speckle_noise
  - gaussian_blur
  - spatter
  - saturate
severities: [1, 2, 3, 4, 5]
