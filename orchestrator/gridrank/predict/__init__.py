"""The first stage: run a checkpoint on a shard of samples."""
