"""How a step says that it is making progress. Outside a worker, nobody listens."""

import signal
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

STACK_SIGNAL = signal.SIGVTALRM
"""Makes a worker print its stacks. SLURM and training libraries have uses for USR1 and USR2."""

_Item = TypeVar("_Item")


class Pulse(msgspec.Struct, tag=True, omit_defaults=True):
    began: str = ""
    """What the step has turned to, to complete "since it began ..."."""
    samples: int = 0
    """How many it has predicted since the last pulse."""
    device: str = ""
    patient: bool = False
    """Whether what it began is gridrank's own work, which may have to import or compile first."""


listeners: list[Callable[[Pulse], object]] = []


def beat(began: str = "", samples: int = 0, device: str = "", patient: bool = False) -> None:
    for listener in listeners:
        listener(Pulse(began, samples, device, patient))


def beating(items: Iterable[_Item]) -> Iterator[_Item]:
    """The items, each of which counts as progress."""
    for item in items:
        beat()
        yield item
