"""The work itself: every executor runs these steps, in these supervised processes."""
