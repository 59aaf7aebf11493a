"""A race on the toy project, with enough samples for a few rounds.

A checkpoint gets its first `day` and `night` samples right, of 120 each. `best` and `close` differ
in one sample, which no round can tell, and the others are far behind.
"""

from collections import Counter

from toy import Toy

SAMPLES = 240
FIELD = {"best": (114, 114), "close": (113, 114), "fair": (80, 84), "weak": (20, 30)}
FINISHERS = {"best": 228 / SAMPLES, "close": 227 / SAMPLES}


class ToyRace(Toy):
    def __init__(self, folder, models=FIELD, **config):
        super().__init__(folder, models, **{"race": {"keep": 1}, "batch_size": 16} | config)
        rows = [f"{w}_{n},{'ab'[n % 2]},{w}" for w in ("day", "night") for n in range(SAMPLES // 2)]
        (self.folder / "truth.csv").write_text("\n".join(["scene_id,label,weather", *rows, ""]))

    def counts(self):
        """How many samples each model has predicted, none of them twice."""
        predicted = self.predicted()
        assert set(predicted.values()) <= {1}
        return Counter(model for model, _ in predicted)

    def stopped(self, suite=None, **options):
        rows = self.board(suite, **options)["unranked"]
        return {row["label"]: row["stopped"] for row in rows if row["state"] == "stopped"}

    def sample_of(self, model, but=None):
        """A sample that this model has predicted, and that the other has not."""
        predicted = self.predicted()
        return min(i for name, i in predicted if name == model and (but, i) not in predicted)
