"""Executors start steps and supervise them: locally, on Ray or on SLURM."""
