"""Compiled code is loaded late, and kept between processes wherever they can write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gridrank_kernels
from coco_support import save, scene

LOOP = """
import numpy as np
from gridrank_kernels.jit import jit
from .step import step

@jit
def loop(size):
    values = np.empty(size)
    for i in range(size):
        values[i] = step(i)
    return values
"""
STEP = "from gridrank_kernels.jit import helper\n@helper\ndef step(i):\n    return i + {}\n"
RUN = "from gridrank_kernels.toy.loop import loop; print(loop(3).sum(), len(loop.stats.cache_hits))"
COMPILED, LOADED = "6.0 0", "6.0 1"


class Install:
    """A copy of the compiler's glue with a small kernel, and a home and /tmp of its own."""

    def __init__(self, root):
        self.root, self.package = root, root / "gridrank_kernels"
        (self.package / "toy").mkdir(parents=True)
        (root / "tmp").mkdir()
        for name in ("__init__.py", "jit.py"):
            shutil.copy(Path(gridrank_kernels.__file__).with_name(name), self.package)
        (self.package / "toy/loop.py").write_text(LOOP)
        (self.package / "toy/step.py").write_text(STEP.format(1))

    def start(self, code=RUN):
        unset = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
        env = {key: value for key, value in os.environ.items() if key not in unset}
        env |= {"HOME": str(self.root / "home"), "TMPDIR": str(self.root / "tmp")}
        command = [sys.executable, "-B", "-W", "error", "-c", code]
        return subprocess.Popen(command, cwd=self.root, env=env, stdout=subprocess.PIPE, text=True)

    def run(self, code=RUN):
        return self.start(code).communicate()[0].strip()

    def block(self, *names):
        """A file in a folder's place stops root too, which permissions do not."""
        for name in names:
            (self.root / name).touch()

    def kept(self):
        return [path.relative_to(self.root) for path in self.root.rglob("*.jit*")]


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


@pytest.mark.long
def test_jobs_that_start_at_once_leave_one_sound_file(install):
    jobs = [install.start() for _ in range(4)]
    assert {job.communicate()[0].strip() for job in jobs} <= {COMPILED, LOADED}
    (path,) = install.kept()
    assert install.run() == LOADED
    (install.root / path).write_bytes((install.root / path).read_bytes()[:-50])
    assert [install.run(), install.run()] == [COMPILED, LOADED]


@pytest.mark.long
def test_loading_ahead_takes_only_code_that_was_kept_for_these_sources(install):
    ahead = "from gridrank_kernels.toy.loop import loop; from gridrank_kernels import jit"
    ahead += "; jit.load_compiled(); print(len(loop.signatures))"
    assert [install.run(ahead), install.run(), install.run(ahead)] == ["0", COMPILED, "1"]
    (install.package / "toy/step.py").write_text(STEP.format(2))
    assert install.run(ahead) == "0"


@pytest.mark.long
def test_an_edit_to_a_called_function_compiles_again(install):
    assert install.run() == COMPILED
    (install.package / "toy/step.py").write_text(STEP.format(2))
    assert install.run() == "9.0 0"


@pytest.mark.long
@pytest.mark.parametrize(("blocked", "place"), [([], "home"), (["home"], "tmp")])
def test_a_read_only_install_keeps_code_elsewhere(install, blocked, place):
    install.block("gridrank_kernels/__pycache__", *blocked)
    assert [install.run(), install.run()] == [COMPILED, LOADED]
    assert [path.parts[0] for path in install.kept()] == [place]


def test_a_temporary_folder_that_others_can_write_is_not_used(install):
    install.block("gridrank_kernels/__pycache__", "home")
    shared = install.root / f"tmp/gridrank-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert install.run() == COMPILED
    assert install.kept() == []


def modules_after(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_planning_loads_no_compiler(tmp_path):
    code = "from pathlib import Path; from gridrank.tasks.registry import open_task"
    for iou_type in ("bbox", "segm", "boundary", "keypoints"):
        truth, _ = scene(5, iou_type)
        del truth["annotations"][0]["area"]
        path = save(tmp_path, iou_type, truth)
        code += f"\ntask = open_task({iou_type!r}, Path({str(path)!r}))"
        code += "\ntask.labels_digest(None), task.settings(), task.layout()"
    assert "numba" not in modules_after(code)


def test_the_commands_import_nothing_heavy():
    assert not {"numpy", "pyarrow", "numba"} & modules_after("import gridrank.cli.coco")
