"""Give a stored row's predictions back, in the formats that other tools read."""
