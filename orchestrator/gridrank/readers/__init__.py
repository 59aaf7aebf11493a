"""One reader for each kind of file. A family in `tasks` calls those for its ground truth."""
