"""Toy projects whose predictor is given as code.

The toy model `steady` is right about 6 of 8 samples in each condition, less its handicap.
"""

import textwrap

import gridrank
from toy import Toy

SOLO = {"steady": (6, 6)}
PAIR = SOLO | {"strong": (8, 8)}
HEAD = "import importlib, os, pathlib, subprocess, sys\nfrom toy_model import HERE, Model\n"


def project(folder, code, models=SOLO, files=None, **settings):
    """A toy whose predictor is the class `Mine` in `code`."""
    toy = Toy(folder / "toy", models, resamples=0, executor={"workers": 1, "retries": 0})
    write(toy, {"mine.py": HEAD + textwrap.dedent(code)} | (files or {}))
    toy.configure(predictor={"_target_": "mine.Mine"} | settings)
    return toy


def handicapped(expression):
    return f"""
    class Mine(Model):
        def __init__(self, checkpoint, device, config=None):
            super().__init__(checkpoint, device, int({expression}))
    """


def write(toy, files):
    for name, text in files.items():
        (toy.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (toy.folder / name).write_text(text)


def predicted_by_a_run(toy, *overrides):
    toy.forget()
    gridrank.run(toy.grid, overrides)
    return {model for model, _ in toy.predicted()}
