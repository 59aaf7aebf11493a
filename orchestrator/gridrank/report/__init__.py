"""Reports: leaderboards and statuses, for people and for programs."""
