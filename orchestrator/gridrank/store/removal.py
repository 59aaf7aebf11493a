"""Remove files that another process may be about to need.

A file is first renamed, and deleted only if the journal, read after that, still has no use for it.
A planner does the reverse: it writes the journal, and then looks for its files. So one of the two
always sees the other, without a lock.
"""

import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from gridrank import atomic
from gridrank.store.layout import Layout, RunLayout, files_in

_ASIDE = re.compile(r"(.+)\.aside\.[0-9a-f]{32}")


def is_aside(path: Path) -> bool:
    return bool(_ASIDE.fullmatch(path.name))


def set_aside(layout: Layout, path: Path) -> Path:
    """Take a bundle or a shard out of sight. A bundle is marked first, so it never looks lost."""
    if mark := _mark(layout, path):
        atomic.make_folder(mark.parent)
        atomic.write(mark, b"")
    return path.rename(path.with_name(f"{path.name}.aside.{uuid.uuid4().hex}"))


def put_back(layout: Layout, aside: Path) -> None:
    path = aside.with_name(_ASIDE.sub(r"\1", aside.name))
    with suppress(FileNotFoundError):  # another `clean` has dealt with it
        if path.exists():
            aside.unlink()
        else:
            aside.rename(path)
        if mark := _mark(layout, path):
            mark.unlink()


def put_all_back(layout: Layout) -> None:
    """Undo what a killed `clean` had not yet decided on."""
    for path in filter(is_aside, files_in(layout.bundles) + files_in(layout.all_shards)):
        put_back(layout, path)


def delete(layout: Layout, path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        # Without its record, what a kill leaves of a run's folder is no run.
        RunLayout(path).record.unlink(missing_ok=True)
        shutil.rmtree(path)
    else:
        path.unlink()
    if path.parent.parent == layout.all_shards:
        with suppress(OSError):  # it has more files
            path.parent.rmdir()


def _mark(layout: Layout, path: Path) -> Path | None:
    return layout.dropped / path.stem if path.parent.parent == layout.bundles else None
