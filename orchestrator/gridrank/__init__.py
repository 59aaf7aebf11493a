"""Run a checkpoint x suite grid and rank the models."""
