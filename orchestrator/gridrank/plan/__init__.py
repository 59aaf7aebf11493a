"""Planning: from a grid's config to the steps that are still missing."""
