"""What a predictor is given: the files of the samples, decoded and perhaps transformed."""
