"""A grid's config: its typed schema, and its composition by Hydra."""
