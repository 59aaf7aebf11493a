"""Each command as a Python function, from its arguments to its result."""
