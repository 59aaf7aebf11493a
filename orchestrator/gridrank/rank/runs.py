"""Find the choice that concerns a model of another board, or of a plan."""

from collections import Counter
from collections.abc import Iterable

from gridrank.rank.board import Choice, Member, Row, Selection
from gridrank.rank.tags import TagIndex, as_written, comparable, without
from gridrank.store.schema import Model, Tags


class Runs:
    """Pairs the runs that these tags form with those of the suite which chooses.

    A run pairs with those that have its tags. Scores from a log may have more tags or fewer, or
    `3` for `03`. So failing that, two runs pair if the tags of one include the other's, as
    numbers, and no third run fits.
    """

    def __init__(self, selection: Selection, tag_sets: Iterable[Tags]) -> None:
        self._over = over = selection.rule.over
        index = TagIndex((choice.tags, choice) for choice in selection.choices)
        runs = {as_written(tags, over): without(tags, over) for tags in tag_sets}
        near = {key: list(index.near(run)) for key, run in runs.items()}
        suitors = Counter(choice for found in near.values() for choice, _ in found)
        self._near, self._model_keys = near, selection.model_keys
        self._exact = {key: [c for c, exact in found if exact] for key, found in near.items()}
        self._loose = {
            key: [found[0][0]]
            for key, found in near.items()
            if len(found) == 1 == suitors[found[0][0]]
        }
        self._paired = {choice for found in self._exact.values() for choice in found}

    def of(self, tags: Tags, model: Model | None = None) -> list[Choice]:
        """There are several if the run was scored with several settings."""
        key = as_written(tags, self._over)
        loose = self._loose.get(key, [])
        apart = model and loose and both_predicted(model, loose[0].candidates[0])
        return self._exact.get(key) or ([] if apart else loose)

    def is_unclear(self, row: Row, tags: Tags) -> bool:
        """For a row without a choice: whether that is because several runs fit."""
        near = self._near.get(as_written(tags, self._over), [])
        unpaired = (choice for choice, _ in near if choice not in self._paired)
        return bool(self._step(tags)) and any(
            not both_predicted(row.model, choice.candidates[0]) for choice in unpaired
        )

    def is_winner(self, model: Model, tags: Tags, choice: Choice) -> bool:
        """Files and recorded scores have another key on each suite, and are known by their step."""
        if (winner := choice.winner) is None:
            return False
        step, best = self._step(tags), self._step(winner.tags)
        if comparable(step) != comparable(best):
            return False
        if step != best and any(step == self._step(other.tags) for other in choice.candidates):
            return False  # both 1.1 and 1.10 competed
        # A recorded model is known by its name, if the suite that chooses has that name too.
        if both_predicted(model, winner) or (is_recorded(model) and model.key in self._model_keys):
            return model.key == winner.row.model.key
        ours, theirs = (_patterns_of_all_suites(each) for each in (model, winner.row.model))
        if ours and theirs and ours.isdisjoint(theirs):
            return False  # the files of another attempt
        return len({model.checkpoint_key, winner.row.model.checkpoint_key} - {None}) < 2

    def _step(self, tags: Tags) -> Tags:
        return {name: text for name, text in tags.items() if name in self._over}


def both_predicted(model: Model, member: Member) -> bool:
    """Whether a predictor ran both. Such a model has one key on every suite."""
    return bool(model.settings and member.row.model.settings)


def is_recorded(model: Model) -> bool:
    return not (model.pattern or model.settings)


def _patterns_of_all_suites(model: Model) -> set[str]:
    return {f.pattern for f in model.findings if f.pattern and "{suite}" in f.pattern}
