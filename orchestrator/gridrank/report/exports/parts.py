"""Which of a row's bundles, and which of their samples, a condition and a severity mean."""

from collections.abc import Sequence
from typing import NamedTuple

from gridrank.errors import InputError, some, suggest
from gridrank.samples.views import CLEAN
from gridrank.store.schema import Condition, Scoring


class Part(NamedTuple):
    """A condition in one of its views."""

    condition: Condition
    view: str

    @property
    def severity(self) -> str | None:
        prefix = f"{self.condition.name}-"
        return self.view.removeprefix(prefix) if self.view.startswith(prefix) else None


def chosen_parts(scoring: Scoring, names: Sequence[str], severity: str | None) -> list[Part]:
    """In the suite's order. Where no condition is called `clean`, it means that whole view."""
    parts = [Part(condition, view) for condition in scoring.conditions for view in condition.views]
    meant = {CLEAN: [p.condition.name for p in parts if p.view == CLEAN]}
    meant |= {condition.name: [condition.name] for condition in scoring.conditions}
    for name in (name for name in names if not meant.get(name)):
        known = [condition.name for condition in scoring.conditions]
        raise InputError(f"There is no condition {name!r}. {suggest(name, known)}")
    wanted = {condition for name in names for condition in meant[name]}
    parts = [part for part in parts if part.condition.name in wanted or not names]
    if severity is None:
        return parts
    # A condition that was named must not go missing in silence.
    for those in [[p for p in parts if p.condition.name == n] for n in sorted(wanted)] or [parts]:
        if severity not in (levels := dict.fromkeys(p.severity for p in those if p.severity)):
            whose = f"The condition {those[0].condition.name!r}" if names else "The suite"
            fix = f"Choose from {some(levels, 10)}." if levels else "Leave it out."
            raise InputError(f"{whose} has no severity {severity!r}. {fix}")
    return [part for part in parts if part.severity == severity]
