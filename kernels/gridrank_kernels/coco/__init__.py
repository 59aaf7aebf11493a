"""The COCO kernels: boxes, masks, boundaries and keypoints on one matcher and one accumulator.

`matching.match` pairs a batch of detections with objects under a similarity (`boxes`, `masks`,
`keypoints`), `tally.tally` joins the batches, and `metrics.metrics` scores subsets of images.
`verdicts`, `costs` and `threshold` say from the same matches what went wrong.
Only `protocol` and `columns` can be imported without loading numba.
"""
