"""Suites: the pinned protocol, its digests, and the verdict on a set of scores."""
