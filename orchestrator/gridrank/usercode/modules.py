"""Find, digest and import the user's code behind a `_target_`."""

import ast
import importlib.util
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import msgspec

from gridrank.digests import digest_file, digest_value
from gridrank.errors import InputError, changed_since_planned

TARGET = "_target_"
_INSTALLED = {"site-packages", "dist-packages"}


class Code(msgspec.Struct, frozen=True):
    """Source files with their digests, and the folders from which they are imported."""

    digest: str
    files: dict[str, str]
    folders: list[str]

    def activate(self) -> None:
        """Make the code importable, having checked that it is still what was planned."""
        for name, digest in self.files.items():
            if not Path(name).is_file() or digest_file(Path(name)) != digest:
                raise changed_since_planned(name)
        sys.path[:0] = [folder for folder in self.folders if folder not in sys.path]

    def load(self, target: str) -> Any:
        self.activate()
        for name in self.files:
            # Bytecode is trusted by size and whole seconds, which a quick edit leaves as they are.
            try:
                Path(importlib.util.cache_from_source(name)).unlink(missing_ok=True)
            except OSError:
                continue
        return pkgutil.resolve_name(target)


def find_code(settings: Mapping[str, Any], folder: Path, extra: Sequence[Path] = ()) -> Code:
    """The user's own modules that the `_target_`s in `settings` import, found without running them.

    Installed libraries are not the user's own, except the package of the outermost target.
    """
    finder = _Finder(folder)
    for target in _targets(settings):
        package = target.partition(".")[0]
        if "." not in target or finder.top_level(package) is None:
            raise InputError(
                f"{TARGET} is {target!r}, but there is no module {package!r} in {folder} or "
                "in this environment. Write it as module.Name."
            )
        if target is settings.get(TARGET):
            finder.wanted = package
        finder.visit(target)
    named = dict(finder.modules)
    for number, path in enumerate(extra):
        script = _Finder(path.parent)
        if path.suffix == ".py":
            script.read(path.stem, path)
        named |= {f"{number}:{name}": file for name, file in {**script.modules, "": path}.items()}
    digests = {path: digest_file(path) for path in named.values()}
    return Code(
        digest_value({name: digests[path] for name, path in named.items()}),
        {str(path): digest for path, digest in digests.items()},
        list(dict.fromkeys(map(str, [folder, *finder.folders]))),
    )


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        if isinstance(value.get(TARGET), str):
            yield value[TARGET]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _targets(item)


class _Finder:
    def __init__(self, folder: Path) -> None:
        self.modules: dict[str, Path] = {}
        self.folders: list[Path] = []
        self.wanted = ""
        self._folder = folder
        importlib.invalidate_caches()

    def top_level(self, name: str) -> ModuleSpec | None:
        beside = PathFinder.find_spec(name, [str(self._folder)])
        if beside and beside.origin:
            return beside
        try:
            # As in an import, a mere folder of that name yields to a real package.
            return importlib.util.find_spec(name) or beside
        except (ImportError, ValueError):
            return beside

    def visit(self, dotted: str) -> None:
        """Take in each module along a dotted name, which may end in an attribute."""
        package, *rest = dotted.split(".")
        spec = None if package == "gridrank" else self.top_level(package)
        places = list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        if spec is None or not places or not self._is_own(package, Path(places[0])):
            return
        if _INSTALLED.isdisjoint(Path(places[0]).parts):
            self.folders.append(Path(places[0]).parent)
        name, path = package, Path(places[0])
        while True:
            self.read(name, path / "__init__.py" if path.is_dir() else path)
            if not rest or not path.is_dir():
                return
            part = rest.pop(0)
            module = path / f"{part}.py"
            name, path = f"{name}.{part}", module if module.is_file() else path / part

    def _is_own(self, package: str, place: Path) -> bool:
        if not place.is_absolute() or package == "gridrank_kernels":
            return False
        installed = not _INSTALLED.isdisjoint(place.parts)
        standard = place.is_relative_to(sysconfig.get_path("stdlib"))
        return package == self.wanted if installed else not standard

    def read(self, name: str, path: Path) -> None:
        if name in self.modules or not path.is_file():
            return
        self.modules[name] = path
        try:
            tree = ast.parse(path.read_bytes())
        except (SyntaxError, ValueError):  # importing it will say so, if it is ever imported
            return
        package = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.visit(alias.name)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                for alias in node.names:
                    self.visit(".".join(filter(None, [*base, node.module, alias.name])))
