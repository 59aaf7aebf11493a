"""The supervised process in which every executor runs its steps."""
