"""The files that a cell names. They count as read, since we may not see them being opened."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gridrank.plan.places import Place
from gridrank.plan.plan import ScoredSuite, Setup, SuitePlan
from gridrank.samples.corruptions import CORRUPT, LIBRARY, library_version
from gridrank.samples.files import SampleFile
from gridrank.samples.views import Transform
from gridrank.store.schema import Dependency
from gridrank.usercode.named import looks_like_a_path, paths_named, strings_in
from gridrank.usercode.scripts import command_paths

_CHECKPOINT = "{checkpoint}"


def by_settings(setup: Setup) -> tuple[str, ...]:
    return (*setup.predictor.code.named, *setup.predictor.depends)


def by_source(setup: Setup) -> list[str]:
    """The modules that the predictor's text seems to import in ways that its key does not see."""
    files = setup.predictor.code.files
    found = command_paths(list(files), Path(setup.predictor.folder))
    return [path for path in found if path.endswith(".py") and path not in files]


def by_transform(transform: Transform | None) -> tuple[str, ...]:
    return tuple(transform.code.named) if transform else ()


def by_command(setup: Setup, place: Place) -> tuple[str, ...]:
    """A checkpoint's hidden files, and those that an argument such as `{checkpoint}.cfg` names."""
    if not setup.predictor.is_command or place.checkpoint is None:
        return ()
    arguments = strings_in(setup.predictor.settings.get("command"))
    endings = [argument.partition(_CHECKPOINT)[2] for argument in arguments]
    beside = paths_named([place.checkpoint + end for end in endings if end], [place.folder])
    return (*place.hidden_files(), *(p for p in beside if not place.is_in_checkpoint_key(p)))


def by_samples(
    setup: Setup, suite: SuitePlan, samples: Iterable[tuple[SampleFile, Mapping[str, Any]]]
) -> list[str]:
    """The further files that the samples' columns name, such as a depth map for each image."""
    folders = [setup.predictor.code.working_folder, setup.predictor.folder]
    folders += [os.path.dirname(suite.ground_truth)] if isinstance(suite, ScoredSuite) else []
    found: list[str] = []
    for file, fields in samples:
        texts = [text for text in strings_in(fields) if looks_like_a_path(text)]
        texts = [text for text in texts if not f"{file.path}".endswith(f"/{text}")]
        found += paths_named(texts, [*folders, os.path.dirname(file.path or "") or folders[0]])
    return [path for path in dict.fromkeys(found) if os.path.isfile(path)]


def library_of(
    transform: Transform | None, installed: Callable[[], str | None] = library_version
) -> list[Dependency]:
    version = installed() if transform and transform.target == CORRUPT else None
    return [Dependency("library", LIBRARY, version)] if version else []
