"""Write a first grid for a project."""

from pathlib import Path

from gridrank.discovery.draft import Draft
from gridrank.discovery.project import Project
from gridrank.errors import InputError


def write_first_grid(grid: Path) -> Draft:
    """The project is the grid's folder. Nothing else is written, and no file is replaced."""
    folder = grid.parent
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Name the one that holds your data and models.")
    if grid.exists():
        raise InputError(f"{grid} exists. Move it away, or choose another name with --name.")
    draft = Draft(Project(folder))
    if not draft.suites:
        advice = (
            f"{folder}: found no ground truth to read. Run this in a folder that holds your data "
            "or a link to it: COCO, YOLO, Pascal VOC or BDD100K labels, label maps, class folders, "
            "Parquet shards, or a table with scene_id."
        )
        raise InputError("\n".join([advice, *draft.problems]))
    with grid.open("x", encoding="utf-8") as file:
        file.write(draft.text)
    return draft
