"""Finding, digesting and importing the user's own Python modules."""
