"""Set Hydra up for a grid. Every use of its private parts is here, hence its upper bound."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf

from gridrank.readers import limits
from gridrank.readers.documents import read_yaml
from gridrank.readers.text import read_text

_BASE_60 = re.compile(r"[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?")


def config_of(path: Path) -> DictConfig | ListConfig:
    """Call `read_yaml` first, for its limits and messages."""
    return OmegaConf.create(_with_times_quoted(read_text(path)))


def _with_times_quoted(text: str) -> str:
    """YAML reads a bare 2:00:00 as the number 7200, and 16:9 as 969. Nobody means that."""
    tokens = yaml.scan(text, yaml.SafeLoader) if _BASE_60.search(text) else ()
    bare = [token for token in tokens if isinstance(token, yaml.ScalarToken) and token.plain]
    for token in reversed(bare):
        if _BASE_60.fullmatch(token.value):
            text = f'{text[: token.start_mark.index]}"{token.value}"{text[token.end_mark.index :]}'
    return text


class FileConfigSource(file_config_source.FileConfigSource):
    """Reads config files with our reader. Hydra registers a source by its class's name."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        header = self._get_header_dict(read_text(path, limits.CONFIG_BYTES)[:512])
        read_yaml(path)
        return ConfigResult(self.provider, f"file://{self.path}", config_of(path), header)

    def is_group(self, config_path: str) -> bool:
        """These two folders are no config groups, or Hydra would refuse `checkpoints=...`."""
        return config_path not in ("checkpoints", "store") and super().is_group(config_path)


def is_basic(plugin: DictConfig) -> bool:
    """Whether a launcher or sweeper is the one that comes with Hydra."""
    return str(plugin._target_).startswith("hydra._internal")


@contextmanager
def separate_hydra() -> Iterator[None]:
    """Set the caller's Hydra aside for a while, if it has one: only one may exist at a time."""
    Plugins.instance()
    sources = SourcesRegistry.instance().types
    their_source, sources["file"] = sources["file"], FileConfigSource
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        sources["file"] = their_source
        GlobalHydra.instance().hydra = theirs
