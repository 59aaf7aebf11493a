"""Which of the stops that races have recorded still stand."""

from collections.abc import Mapping

from gridrank.rank.board import Stopped, Unranked
from gridrank.rank.eligibility import Eligibility
from gridrank.store.journal import History, Journal
from gridrank.store.schema import Listing, Model
from gridrank.suites.verdict import Reason

OUTRACED, REOPENED = "outraced", "race-reopened"


class Stops:
    """A stop stands while each of its leaders is ranked, is still running, or stands stopped.

    If one has failed, is outdated, or has left the board, the stopped model may be the best after
    all.
    """

    def __init__(self, history: History, journal: Journal, eligibility: Eligibility) -> None:
        self._history, self._journal, self._eligibility = history, journal, eligibility
        self._current = {last.evaluation_key: last for *_, last in history.current()}
        self._sound: dict[str, bool] = {}

    def has(self, key: str) -> bool:
        """Whether the cell with this evaluation key was stopped, and has not finished since."""
        return bool(self._journal.stops.get(key)) and not self._eligibility.is_evaluated(key)

    def stands(self, key: str) -> bool:
        return self.has(key) and self._is_sound(key)

    def row(self, listing: Listing, model: Model, labels: Mapping[str, str], key: str) -> Unranked:
        """For a cell that it `has`. `labels` are by model key, and `key` is the headline's."""
        stop, label = self._journal.stops[listing.evaluation_key], labels[model.key]
        if stop is None or not self._is_sound(listing.evaluation_key):
            return Unranked(label, model, "incomplete", [Reason(REOPENED)])
        leaders = (self._current[leader].model.key for leader in stop.leaders)
        stopped = Stopped(stop, key, {leader: labels[leader] for leader in leaders})
        return Unranked(label, model, "stopped", [Reason(OUTRACED, str(stopped))], stopped=stopped)

    def _is_sound(self, key: str) -> bool:
        """Depth first and without recursion, as `--watch` makes a chain as long as the training."""
        path = [key]
        while path:
            stop = self._journal.stops.get(path[-1]) if self.has(path[-1]) else None
            leaders = stop.leaders if stop else []
            if unknown := [k for k in leaders if k not in self._sound and k not in path]:
                path.append(unknown[0])
                continue
            last = path.pop()
            if last not in self._sound:
                # A leader that is still on the path was stopped by this very cell.
                beaten = all(self._sound.get(leader) for leader in leaders)
                self._sound[last] = beaten and self._may_lead(last)
        return self._sound[key]

    def _may_lead(self, key: str) -> bool:
        listing = self._current.get(key)
        if listing is None or self._journal.why_outdated(listing.predictions_id):
            return False
        if self._eligibility.is_evaluated(key):
            return self._eligibility.choose(self._history, [listing]) is not None
        return key not in self._journal.fallen and not self._eligibility.unlike(
            self._history, listing
        )
