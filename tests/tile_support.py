"""A grid that is worth tiling: four checkpoints, and two transforms that note each call."""

from collections import Counter

from predict_support import board, spy_grid, take_calls
from toy import Toy, results_of

# Dark images have a mean of 60 and light ones of 180. Negated: 195 and 75. Halved: 30 and 90.
# For each checkpoint's threshold, the accuracy when clean, negated and halved:
LEVELS = {"45": (0.5, 0.5, 1.0), "70": (1.0, 0.5, 1.0), "120": (1.0, 0.0, 0.5), "250": (0.5,) * 3}
TRANSFORMED = 2 * 16

VANDAL = '''

class Vandal(Spy):
    """Blacks out its images after use. It dies at a level of -1, and hangs at -2.

    At 70, it waits in the middle of a tile for as long as the file `hold` is there.
    """

    def __call__(self, samples):
        if self.level == -1:
            os._exit(3)
        is_held = self.level == 70 and samples[0].id == "light/0.png"
        while self.level == -2 or (is_held and CALLS.with_name("hold").exists()):
            CALLS.with_name("held").write_text(str(os.getpid()))
            time.sleep(0.1)
        outputs = super().__call__(samples)
        for sample in samples:
            sample.image[:] = 0
        return outputs
'''
TRANSFORMS = """\
import hashlib
import time
from pathlib import Path


def change(image, rng, how):
    with Path(__file__).with_name("transformed.txt").open("a") as file:
        file.write(f"{how}-{hashlib.sha256(image.tobytes()).hexdigest()}\\n")
    time.sleep(0.01)  # a transform that is timed as cheaper than a load is not tiled
    return 255 - image if how == "negated" else image // 2
"""


def tiled_grid(folder, each=8, **keys):
    transforms = {how: {"_target_": "changes.change", "how": how} for how in ("negated", "halved")}
    suite = {"transforms": transforms, "headline": "accuracy"}
    keys["checkpoints"] = "levels/*.txt"
    grid = spy_grid(folder, each, {"_target_": "spy.Vandal"}, suite, **keys)
    with (folder / "spy.py").open("a") as file:
        file.write(VANDAL)
    (folder / "changes.py").write_text(TRANSFORMS)
    (folder / "levels").mkdir()
    for level in LEVELS:
        (folder / "levels" / f"{level}.txt").write_text(level)
    return grid


def take_transformed(folder):
    """How often each image has been given to each transform, since this was last called."""
    calls = Counter((folder / "transformed.txt").read_text().split())
    (folder / "transformed.txt").unlink()
    return calls


def accuracies(store):
    conditions = ("clean", "negated", "halved")
    return {
        entry["label"]: tuple(entry["metrics"][name]["accuracy"] for name in conditions)
        for entry in board(store)["entries"]
    }


class Tiled(Toy):
    """The grid with `Toy`'s ways to start it, and to wait until a worker is held."""

    def __init__(self, folder):
        self.folder, self.store = folder, folder / "results"
        self.grid = tiled_grid(folder, executor={}, shard_size=8)

    def assert_nothing_lost_or_repeated(self, interruptions):
        calls = Counter(pair for call in take_calls(self.folder) for pair in call["pixels"].items())
        assert Counter(calls.values()) == {len(LEVELS): 3 * 16}
        # Only a block that was lost with its worker is transformed again.
        assert sum(take_transformed(self.folder).values()) <= (1 + interruptions / 2) * TRANSFORMED
        assert accuracies(self.store) == LEVELS
        self.run("store=untiled", "executor.block_memory=0", "executor.workers=1")
        assert results_of(self.store) == results_of(self.folder / "untiled")
