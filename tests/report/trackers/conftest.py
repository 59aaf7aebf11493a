import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from report_support import classify
from support import GRIDRANK, ROOT, unavailable

_LOOPBACK_ONLY = ROOT / "tests" / "tools" / "loopback-only"


class Workplace:
    """A folder that is also the home, where commands run with no network and no user settings."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *command, code=0, **variables):
        prefixes = ("MLFLOW_", "WANDB_", "VISIN_", "XDG_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
        done = subprocess.run(
            [_LOOPBACK_ONLY, *map(str, command)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            cwd=self.folder,
            env=env | {"HOME": str(self.folder)} | variables,
            timeout=300,
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def export(self, tracker, store, *options, answer=None, **rest):
        """With `answer`, a server at `{address}` gives that status. The store must not change."""
        server = [sys.executable, Path(__file__).with_name("stand_in.py"), answer, "requests.jsonl"]
        command = [*GRIDRANK, "export", tracker, "--store", store, *options]
        before = _contents(store)
        done = self.run(*(server if answer else []), *command, **rest)
        assert _contents(store) == before
        return done

    def requests(self):
        return list(map(json.loads, (self.folder / "requests.jsonl").read_text().splitlines()))


def _contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def workplace(tmp_path):
    if subprocess.run([_LOOPBACK_ONLY, "true"], capture_output=True).returncode:
        unavailable("needs a network namespace")
    (tmp_path / "home").mkdir()
    return Workplace(tmp_path / "home")


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """One checkpoint under two settings. Its accuracy is 0.9 by day and 0.6 in the other."""
    folder = tmp_path_factory.mktemp("sweep")
    names = ["day", "fog & rain"], ["cat", "dog"], ["east", "west"]
    for size in (1, 2):
        store = classify(folder, {"epoch_7": (2, 8)}, *names, size=size, api_key="hunter2")
    return store
