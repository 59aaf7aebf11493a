"""The table for a paper: a row for each group or model, and a column for each condition."""
