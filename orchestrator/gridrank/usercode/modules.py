"""Find, digest and import the user's code behind a `_target_`."""

import ast
import glob
import os
import pkgutil
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from gridrank.digests import digest_file, digest_value
from gridrank.errors import InputError, changed_since_planned
from gridrank.usercode.finder import TARGET, Finder
from gridrank.usercode.named import paths_named, strings_in, working_folder
from gridrank.usercode.session import Packed, is_by_value


class Code(msgspec.Struct, frozen=True):
    """Source files with their digests, and the folders from which they are imported."""

    digest: str
    core_digest: str
    """Of the same files without the functions that serve only as other transforms."""
    files: dict[str, str]
    folders: list[str]
    """The grid's comes first."""
    working_folder: str
    named: list[str]
    """The paths that its settings name."""
    packed: Packed | None = None
    """The targets that cannot be imported."""

    def activate(self) -> None:
        """Make the code importable, having checked that it is still what was planned."""
        for name, digest in self.files.items():
            if not Path(name).is_file() or digest_file(Path(name)) != digest:
                raise changed_since_planned(name)
        sys.path[:0] = [folder for folder in self.folders if folder not in sys.path]
        self.enter()

    def enter(self) -> None:
        with suppress(OSError):  # a node may lack the folder in which the driver was started
            os.chdir(self.working_folder)

    def load(self, target: str) -> Any:
        self.activate()
        for name in self.files:
            drop_old_bytecode(name)
        if self.packed:
            self.packed.install()
        return pkgutil.resolve_name(target)


def is_bytecode(path: str) -> bool:
    """Python's cache comes and goes, so nothing depends on it."""
    return "__pycache__" in Path(path).parts


def drop_old_bytecode(source: str) -> None:
    """Python trusts bytecode by size and whole seconds, which a quick edit leaves as they are."""
    path = Path(source)
    pattern = f"__pycache__/{glob.escape(path.stem)}.*.pyc"
    for compiled in path.parent.glob(pattern) if path.suffix == ".py" else ():
        with suppress(OSError):
            if compiled.stat().st_mtime_ns <= path.stat().st_ctime_ns:
                compiled.unlink()


def find_code(
    settings: Mapping[str, Any],
    folder: Path,
    extra: Sequence[Path] = (),
    transforms: Collection[str] = (),
    packed: Packed | None = None,
) -> Code:
    """The user's own modules that the `_target_`s in `settings` import, found without running them.

    Installed libraries are not the user's own, except the package of the outermost target.
    `transforms` are the targets of all the grid's transforms. `packed` has what goes by value.
    """
    finder = Finder(folder)
    for target in targets_in(settings):
        package = target.partition(".")[0]
        if is_by_value(target):
            if packed is None:
                raise InputError(
                    f"{target} is defined in the calling script or notebook, which only a "
                    f"predictor may be. Move it into a module, such as my_project.py in {folder}, "
                    "and import it from there."
                )
            continue
        if "." not in target or finder.top_level(package) is None:
            raise InputError(
                f"{TARGET} is {target!r}, but there is no module {package!r} in {folder} or "
                "in this environment. Write it as module.Name."
            )
        if target is settings.get(TARGET):
            finder.wanted = package
        finder.visit(target)
    for name in packed.imports if packed else ():
        finder.visit(name)
    modules = dict(finder.modules)
    for number, path in enumerate(extra):
        script = Finder(path.parent)
        if path.suffix == ".py":
            script.read(path.stem, path)
        modules |= {f"{number}:{name}": file for name, file in {**script.modules, "": path}.items()}
    digests = {name: digest_file(path) for name, path in modules.items()}
    start, import_path = working_folder(settings, folder), packed.import_path if packed else []
    return Code(
        digest_value(digests),
        digest_value(digests | _without_transforms(finder.modules, transforms, settings)),
        {str(modules[name]): digest for name, digest in digests.items()},
        list(dict.fromkeys(map(str, [folder, *finder.folders, *import_path]))),
        start,
        paths_named(strings_in(settings), [start]),
        packed,
    )


def targets_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        if isinstance(value.get(TARGET), str):
            yield value[TARGET]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from targets_in(item)


def _without_transforms(
    modules: Mapping[str, Path], transforms: Collection[str], settings: object
) -> dict[str, str]:
    """A digest for each module that has transforms, without those that nothing else mentions."""
    unused = {target for target in transforms if target.rpartition(".")[0] in modules}
    if not unused:
        return {}
    sources = {name: path.read_bytes() for name, path in modules.items()}
    while True:
        cut = {name: _cut(name, source, unused) for name, source in sources.items()}
        words = set(re.findall(r"\w+", b"\n".join(cut.values()).decode("latin-1") + f" {settings}"))
        mentioned = {target for target in unused if target.rpartition(".")[2] in words}
        if not mentioned:
            return {n: digest_value(cut[n]) for n in sources if cut[n] != sources[n]}
        unused -= mentioned


def _cut(module: str, source: bytes, targets: Collection[str]) -> bytes:
    """The source without these functions, and without the blank lines before each."""
    lines = source.splitlines(keepends=True)
    with suppress(SyntaxError, ValueError):  # importing it will say so
        for node in reversed(ast.parse(source).body):
            if isinstance(node, ast.FunctionDef) and f"{module}.{node.name}" in targets:
                first = (node.decorator_list[0] if node.decorator_list else node).lineno - 1
                while first and not lines[first - 1].strip():
                    first -= 1
                del lines[first : node.end_lineno]
    return b"".join(lines)
