"""What a model is made of: its checkpoint or prediction files, and its predictor."""
