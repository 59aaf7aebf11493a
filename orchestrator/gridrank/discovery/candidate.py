"""Something in a project that may be a ground truth."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Candidate:
    """The first of its `tasks` that can read it is taken."""

    path: Path
    description: str
    tasks: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    checks: list[str] = field(default_factory=list)
    is_certain: bool = True
    """If not, it is passed over in silence when it cannot be read."""
    is_last_resort: bool = False
    """Whether it is taken only if no other is found, as a file of answers beside their labels."""
    class_count: int = 0
    """If it is a guess. Of a tree's folders, the one that shows most classes speaks for all."""
