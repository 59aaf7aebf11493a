"""Set Hydra's global state up for a grid, and put it back afterwards."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra takes any folder beside a config for a config group, so that `checkpoints=...` could
    not be overridden beside a `checkpoints` folder. It registers sources by class name."""

    def is_group(self, config_path: str) -> bool:
        return config_path not in ("checkpoints", "store") and super().is_group(config_path)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Hydra allows one instance at a time, and the caller may be a Hydra application itself."""
    Plugins.instance()
    sources = SourcesRegistry.instance().types
    their_source, sources["file"] = sources["file"], FileConfigSource
    theirs = Singleton._instances.pop(GlobalHydra, None)
    try:
        yield
    finally:
        sources["file"] = their_source
        if theirs is not None:
            GlobalHydra.set_instance(cast(GlobalHydra, theirs))
