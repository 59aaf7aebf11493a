"""Ranking: from the evaluations in a store to leaderboards. No bundle is read."""
