"""What the page needs to work out `gridrank compare` for any two rows.

Every pair would take room that grows with the square of a board. So each row brings its exact
scores and its draws, and `difference.js` does the last step, that of a pair.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from gridrank.rank.board import Board, Entry, Group
from gridrank.rank.compare import class_means, compared_scores, flattered_keys
from gridrank.rank.groups import average, seeds_of
from gridrank.rank.sides import as_group, entries_of
from gridrank.report.comparison import flaws, standing
from gridrank.report.html.records import shown, sparse
from gridrank.statistics import welch
from gridrank.statistics.noise import joint_freedom
from gridrank.statistics.replicates import GroupMean
from gridrank.statistics.spread import Noise

# In bytes, for the whole page. The best rows come first.
SCORE_ROOM = 2_000_000
CLASS_ROOM = 250_000


def comparing_data(board: Board, share: float) -> dict[str, Any]:
    """`groups` and `models` are by position. A row for which there is no room is absent."""
    packer = _Packer(board, int(CLASS_ROOM * share))
    room = int(SCORE_ROOM * share)
    seeded = [(n, g) for n, g in enumerate(board.groups) if g.members and not g.fixed]
    groups, used = packer.within(room // 2, seeded)
    chosen_first = sorted(enumerate(board.entries), key=lambda pair: not pair[1].chosen)
    models, _ = packer.within(room - used, chosen_first)
    scores, names = compared_scores(board), list(board.roles)
    low, high = board.metric.range or (-math.inf, math.inf)
    return {
        "scores": [None if name is None else names.index(name) for name in scores],
        "widest": high - low if math.isfinite(high - low) else None,
        "groups": groups,
        "models": models,
        "student": _student(len(scores)) if packer.needs_student else None,
    }


class _Packer:
    def __init__(self, board: Board, class_room: int) -> None:
        self._board, self._class_room = board, class_room
        self._scores, self._flattered = compared_scores(board), flattered_keys(board)
        self._resamples: int | None = None
        self.needs_student = False

    def within(
        self, room: int, sides: Iterable[tuple[int, Entry | Group]]
    ) -> tuple[dict[int, dict[str, Any]], int]:
        """As many as fit, and the room that they take."""
        kept, used = {}, 0
        for position, side in sides:
            if not self._pairs_up(side):
                continue
            packed = self._side(side)
            if used + (size := len(msgspec.json.encode(packed))) > room:
                break
            kept[position], used = packed | self._classes(side), used + size
        return kept, used

    def _pairs_up(self, side: Entry | Group) -> bool:
        """The page leaves rows with another number of draws to the command."""
        counts = {noise.resamples for noise in self._noises(side)}
        self._resamples = self._resamples or min(counts, default=None)
        return counts <= {self._resamples}

    def _noises(self, side: Entry | Group) -> Iterator[Noise]:
        for entry in entries_of(side) if self._board.has_spreads else ():
            if spread := entry.evaluation.spread:
                yield from filter(None, map(spread.of, self._scores))

    def _side(self, side: Entry | Group) -> dict[str, Any]:
        entries, group, said = entries_of(side), as_group(side), standing(side)
        return {"scores": [self._score(group, name) for name in self._scores]} | sparse(
            standing=said != side.label and shown(said),
            flaws=isinstance(side, Group) and [shown(line.strip()) for line in flaws(side)],
            drawn=all(entry.interval for entry in entries),
            flattered=any(entry.model.key in self._flattered for entry in entries),
        )

    def _score(self, group: Group, condition: str | None) -> list[Any] | None:
        """The value, its noise, and for several seeds what they add."""
        if not (seeds := seeds_of(self._board, group, condition)):
            return None
        mean = GroupMean.of(seeds)
        packed: list[Any] = [mean.value, mean.noise and _noise(mean.noise)]
        if len(seeds.values) > 1 and (found := average(seeds.values)):
            packed.append([found.std, *mean.seeds, mean.twice])
        self.needs_student |= any(packed[1:])
        return packed

    def _classes(self, side: Entry | Group) -> dict[str, Any]:
        """As exact doubles, since a difference of rounded scores may round another way."""
        size = 11 * len(self._board.class_names)  # eight bytes each, in base64
        if not 0 < size <= self._class_room:
            return {}
        self._class_room -= size
        return {"classes": np.array(class_means(entries_of(side)), "<f8").tobytes()}


def _noise(noise: Noise) -> tuple[bytes, float, float, float]:
    return noise.draws, noise.scale, noise.grain, joint_freedom(noise.freedom, noise.resamples)


def _student(tests: int) -> list[list[float]]:
    """Degrees of freedom, and Student's t at each: for one interval, and for `tests` together."""
    columns = (welch.critical(welch.FREEDOMS, n).round(11).tolist() for n in (1, tests))
    return [welch.FREEDOMS.tolist(), *columns]
