"""The third stage: turn stored evaluations into leaderboards. No bundle is read."""
