"""The second stage: turn a cell's predictions into an evaluation."""
