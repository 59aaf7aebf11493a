"""Task families: each joins a kernel to its ground truth and prediction formats."""
