"""Prediction: build a predictor, feed it samples, and collect what it returns."""
