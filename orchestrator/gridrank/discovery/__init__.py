"""Look at a project's files, and draft a first grid for them."""
