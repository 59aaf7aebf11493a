"""Error bars, ties and weak conditions: arrays in, figures out."""
