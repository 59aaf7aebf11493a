from pathlib import Path


class Model:
    """Right about as many samples as its weights, its two configs and its sample's file add up to."""

    def __init__(self, checkpoint, device, config):
        parts = checkpoint / "weights", checkpoint / ".hydra/config.yaml", Path(config)
        self.right = sum(int(part.read_text()) for part in parts)

    def __call__(self, samples):
        return [self.answer(sample) for sample in samples]

    def answer(self, sample):
        number, extra = int(sample.id), int(Path(sample.fields["extra"]).read_text())
        label = number % 2 if number < self.right + extra else 1 - number % 2
        return {"probabilities": [1 - label, label]}
