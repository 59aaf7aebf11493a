"""Compose a grid file with Hydra, on top of the typed schema."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from gridrank.config import schema
from gridrank.config.hydra_internals import config_of, separate_hydra
from gridrank.config.mappings import plain_grid
from gridrank.config.overrides import advice_to_quote, with_equals_escaped
from gridrank.config.schema import Grid, GridConfig
from gridrank.config.served import placeholder
from gridrank.errors import InputError, check_utf8, some, suggest
from gridrank.readers.documents import read_yaml
from gridrank.usercode.finder import TARGET
from gridrank.usercode.modules import targets_in
from gridrank.usercode.named import strings_in
from gridrank.usercode.session import Session, is_by_value

PRIMARY = "gridrank_grid"
_Plain = dict[str, Any]
_SCHEMA = "gridrank_schema"
_SECRET_KEY = re.compile(r"(^|_)(token|secret|password|passwd|api_?key|credentials?)$", re.I)
_ADDITION = re.compile(r"\+\+?(models|suites)\.([\w-]+)[.=]")
_HIDDEN, _FROM_ENVIRONMENT = "(hidden)", "{env "
_LEAST = {"resamples": 0, "limit": 1, "batch_size": 1, "shard_size": 1, "retries": 0, "gpus": 0}
_LEAST |= {"stall_seconds": 0}
_LEAST |= dict.fromkeys(["workers", "cpus", "array_parallelism", "samples_per_task"], 1)


def load_grid(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Grid:
    """Compose a file, or a mapping whose relative paths start at the working folder."""
    if isinstance(source, Mapping):
        folder, name = Path.cwd(), "the config"
    else:
        source = Path(source)
        folder, name = source.absolute().parent.resolve(), str(source)
    session, overrides = Session(folder), with_equals_escaped(overrides)
    _register_resolver()
    with explained(name), separate_hydra():
        grid = read_grid_file(source) if isinstance(source, Path) else plain_grid(source, session)
        register(grid, overrides)
        with hydra.initialize_config_dir(str(folder), version_base="1.3"):
            return resolve(hydra.compose(PRIMARY, list(overrides)), folder, session)


def _register_resolver() -> None:
    OmegaConf.register_new_resolver("gridrank", placeholder, replace=True)


def read_grid_file(path: Path) -> dict[str, Any]:
    grid = OmegaConf.to_container(config_of(path)) if isinstance(read_yaml(path), dict) else None
    if not grid:
        raise InputError(f"{path}: expected a grid, with keys such as `store` and `suites`.")
    return cast(_Plain, grid)


def register(
    grid: Mapping[str, Any], arguments: Sequence[str], hydra_settings: Mapping[str, Any] = {}
) -> None:
    """Make the grid Hydra's primary config, with the schema and an executor beneath it."""
    node = dict(grid)
    # Hydra can add keys to an entry of a typed mapping, but cannot make the entry itself.
    for kind, name in (found.groups() for found in map(_ADDITION.match, arguments) if found):
        if isinstance(entries := node.get(kind) or {}, Mapping) and name not in entries:
            node[kind] = {**entries, name: {}}
    defaults = list(node.pop("defaults", None) or [])
    if isinstance(node.get("executor"), str):
        defaults.append({"override executor": node.pop("executor")})
    overrides = [d for d in defaults if isinstance(d, Mapping) and "override " in str([*d])]
    defaults = [d for d in defaults if d not in overrides]
    if not any(isinstance(d, Mapping) and "executor" in d for d in defaults):
        defaults.insert(0, {"executor": "local"})
    if "_self_" not in defaults:
        defaults.append("_self_")
    _register_resolver()
    store = ConfigStore.instance()
    store.store(_SCHEMA, GridConfig(batch_size=None))  # so that `resolve` sees if it is stated
    for executor in schema.EXECUTORS:
        store.store(executor.name, executor, group="executor")
    if hydra_settings:
        store.store("gridrank_hydra", {"hydra": dict(hydra_settings)})
        defaults.insert(0, "gridrank_hydra")
        overrides[:0] = [{f"override hydra/{kind}_logging": "none"} for kind in ("job", "hydra")]
    store.store(PRIMARY, {"defaults": [_SCHEMA, *defaults, *overrides], **node})


def resolve(composed: DictConfig, folder: Path, session: Session | None = None) -> Grid:
    if not (states_batch_size := composed.batch_size is not None):
        composed = copy.deepcopy(composed)
        with read_write(composed):
            composed.batch_size = GridConfig.batch_size
    session, raw = session or Session(folder), OmegaConf.to_container(composed)
    if any(map(is_by_value, targets_in(raw))):
        _rename_imported(composed, raw, session)
        raw = OmegaConf.to_container(composed)
    config = cast(GridConfig, OmegaConf.to_object(composed))
    _check(config, "")
    if not config.suites:
        raise InputError("The grid has no `suites`. Add one with its task and ground truth.")
    session.executor = config.executor.name
    grid = Grid(
        config, folder, _without_secrets(raw), session=session, states_batch_size=states_batch_size
    )
    check_utf8([folder, grid.store, *strings_in(raw)])
    return grid


def _rename_imported(node: Any, raw: Any, session: Session) -> None:
    """`raw` is the node unresolved, so that no interpolation is followed."""
    for key, item in raw.items() if isinstance(raw, dict) else enumerate(raw):
        if isinstance(item, dict | list):
            _rename_imported(node[key], item, session)
        elif key == TARGET and isinstance(item, str):
            node[key] = session.imported_name(item)


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turn what Hydra and OmegaConf raise into a sentence."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(f"{source}: {_explain(error)}") from error


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException) and error.options is not None:
        wanted = (error.missing_cfg_file or "").rpartition("/")[2]
        return f"there is no {error.missing_cfg_file!r}. {suggest(wanted, error.options)}"
    # Quotes do not mend a wrong call of one of Hydra's functions, which Hydra explains itself.
    if isinstance(error, OverrideParseException) and "while evaluating" not in str(error):
        said = " ".join(str(error).rpartition("\nSee ")[0].rstrip("^").split())
        advice = advice_to_quote(error.override) if "=" in error.override else "Write KEY=VALUE."
        return f"Hydra cannot read the override {some([error.override])} ({said}). {advice}"
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OmegaConfBaseException):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, MissingMandatoryValue):
        return f"{cause.full_key} is ???. Fill it in, or give it as an override."
    if cause is None:
        return " ".join(str(error).split())
    problem = str(cause).splitlines()[0]
    if cause.full_key == "race" and "Invalid type" in problem:
        return "`race` has keys of its own. Write it as {keep: 3}, or race.keep=3."
    if "not in" not in problem:
        return f"{cause.full_key}: {problem}" if cause.full_key else problem
    record = cause.object_type if dataclasses.is_dataclass(cause.object_type) else None
    if record is None:
        siblings = [*map(str, cause.parent_node.keys())] if cause.parent_node is not None else []
        return (
            f"there is no key {cause.full_key!r} to override. {suggest(str(cause.key), siblings)} "
            f"To add it, write +{cause.full_key}=VALUE."
        )
    return _unknown_key(str(cause.full_key or cause.key), record)


def _unknown_key(full_key: str, record: Any) -> str:
    key = full_key.rpartition(".")[2]
    advice = suggest(key, [field.name for field in dataclasses.fields(record)])
    if record is schema.SuiteConfig:
        advice = f"{advice} A task's own settings go under `options`."
    if record is schema.ModelConfig:
        advice = f"{advice} A predictor's settings go under `predictor`, and facts under `tags`."
    return f"unknown key {full_key!r}. {advice}"


def _check(value: Any, where: str) -> None:
    """Check bounds, and the keys that `+key=value` slips past the schema."""
    if isinstance(value, dict):
        for key, item in value.items():
            _check(item, f"{where}{key}.")
    elif dataclasses.is_dataclass(value):
        known = {field.name for field in dataclasses.fields(value)}
        for key, item in vars(value).items():
            if key not in known:
                raise InputError(_unknown_key(where + key, type(value)))
            if key in _LEAST and item is not None and not item >= _LEAST[key]:
                raise InputError(f"{where}{key} is {some([item])}. Give {_LEAST[key]} or more.")
            _check(item, f"{where}{key}.")


def is_secret(key: object) -> bool:
    return bool(_SECRET_KEY.search(str(key)))


def has_hidden_values(shown: object) -> bool:
    return any(mark in str(shown) for mark in (_HIDDEN, _FROM_ENVIRONMENT))


def _without_secrets(raw: Any) -> dict[str, Any]:
    """Resolve everything but what comes from the environment or is named like a credential."""

    def hide(value: Any, key: object = "") -> Any:
        if isinstance(value, dict):
            return {_json_key(name): hide(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [hide(item) for item in value]
        if isinstance(value, str) and "oc.env" in value:
            return re.sub(r"\$?\{oc\.env:\s*", _FROM_ENVIRONMENT, value).replace("${", "{")
        return _HIDDEN if isinstance(value, str) and is_secret(key) else value

    hidden = hide(raw)
    if "${" not in str(hidden):  # OmegaConf takes a second to build 20,000 values
        return cast(_Plain, hidden)
    try:
        return cast(_Plain, OmegaConf.to_container(OmegaConf.create(hidden), resolve=True))
    except OmegaConfBaseException:  # a resolver choked on a hidden value
        return cast(_Plain, hidden)


def _json_key(key: object) -> object:
    return str(key).lower() if isinstance(key, bool) else key
