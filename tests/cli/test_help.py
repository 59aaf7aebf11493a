"""The command line starts at once."""

import subprocess
import sys


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import gridrank.__main__"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "leaderboard" in done.stdout
    assert not {"numpy", "pyarrow", "numba", "hydra", "rich", "ray", "torch"} & {
        *done.stdout.split()
    }
