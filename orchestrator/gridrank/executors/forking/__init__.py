"""Fork workers from a template: a process that has imported what they all would, and no more."""
