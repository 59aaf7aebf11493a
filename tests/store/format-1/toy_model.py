import json
import os
import signal
import time
from pathlib import Path

from toy_helper import CERTAINTY

HERE = Path(__file__).parent


class Model:
    def __init__(self, checkpoint, device, handicap=0):
        self.weights = json.loads(checkpoint.read_text())
        self.name, self.handicap = self.weights["name"], handicap
        gpus, threads = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ["OMP_NUM_THREADS"]
        note("builds", model=self.name, device=device, gpus=gpus, threads=threads, pid=os.getpid())

    def __call__(self, samples):
        if (HERE / f"raise-{self.name}").exists():
            print("about to fail")
            raise RuntimeError("bad weights")
        if (HERE / f"crash-{self.name}").exists():
            os.kill(os.getpid(), signal.SIGSEGV)
        for sample in samples:
            while (HERE / f"hold-{self.name}-{sample.id}").exists():
                (HERE / "held").write_text(f"{os.getpid()}\n")
                time.sleep(0.1)
        note("calls", model=self.name, ids=[sample.id for sample in samples])
        return [self.answer(sample) for sample in samples]

    def answer(self, sample):
        weather, n = sample.id.split("_")
        right = int(n) < self.weights[weather] - self.handicap
        p = CERTAINTY if right == (int(n) % 2 == 0) else 1 - CERTAINTY
        return {"probabilities": [p, 1 - p]}


def note(kind, **record):
    with open(HERE / f"{kind}.log", "a") as file:
        file.write(json.dumps(record) + "\n")
