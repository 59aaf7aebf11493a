"""The settings that a sweep varies, which become tags of the models that they reach."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from hydra.core.override_parser.overrides_parser import OverridesParser

from gridrank.config.compose import is_secret
from gridrank.config.study import tag_text

_NOT_OF_MODELS = {
    *("store", "suites", "executor", "hydra", "select", "replicates", "reference", "race"),
    *("resamples", "limit", "batch_size", "device", "shard_size", "settle_seconds"),
}
_NOT_SETTINGS = {"checkpoints", "predictions", "suites", "batch_size"}


def swept_values(sweep: Iterable[str], job: Iterable[str]) -> dict[str, str]:
    """By key, a job's value for each of the sweep's overrides that has several."""
    parse = OverridesParser.create().parse_overrides
    swept = {item.get_key_element() for item in parse(list(sweep)) if item.is_sweep_override()}
    return {
        item.package or item.key_or_group: tag_text(item.value())
        for item in parse(list(job))
        if item.get_key_element() in swept and not is_secret(item.key_or_group.rpartition(".")[2])
    }


def swept_tags(swept: Mapping[str, str], entry: str | None, shares: bool) -> dict[str, str]:
    """For one entry of `models`, or None for the short form. It `shares` the grid's predictor.

    A tag has the last part of its key as its name, unless two would then have one name.
    """

    def reaches(first: str, *rest: str) -> bool:
        if first == "models" and rest:
            return rest[0] == entry and not _NOT_SETTINGS.intersection(rest[1:2])
        return shares if first == "predictor" else first not in _NOT_OF_MODELS | _NOT_SETTINGS

    def name(key: str) -> str:
        parts = key.replace("/", ".").split(".")
        last = ".".join(parts[-2:]) if parts[-1].isdigit() else parts[-1]  # as in `command.2`
        return "variant" if key == f"models.{entry}" else last.replace("_target_", "predictor")

    ours = {key: value for key, value in swept.items() if reaches(*key.split("."))}
    times = Counter(map(name, ours))
    return {name(key) if times[name(key)] == 1 else key: value for key, value in ours.items()}


def beside(swept: Mapping[str, str], path_tags: Collection[str]) -> dict[str, str]:
    """Keep apart the `size` that a model was trained at, and the `size` that it is run with."""
    return {f"swept_{name}" if name in path_tags else name: text for name, text in swept.items()}
