"""Prediction bundles: Parquet files with one row per sample."""
