"""One reader per kind of file that users bring, and the one way that files are written."""
