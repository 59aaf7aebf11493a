"""The COCO task families. Importing them and reading ground truth loads no compiler."""
