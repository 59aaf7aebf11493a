"""Planning: from a grid to its cells, their keys, and the steps that are still missing."""
