def is_right(sample, skill):
    draw = int(sample.id) * 7 if sample.image is None else int(sample.image.sum())
    return draw % 10 < 10 * skill
