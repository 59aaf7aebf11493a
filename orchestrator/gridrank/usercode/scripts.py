"""Find the files that a command names, and its scripts in turn, without running anything."""

import ast
import itertools
import os
import re
import shutil
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from gridrank.usercode.finder import Finder
from gridrank.usercode.named import path_from, paths_named, strings_in

_Mentions = tuple[Path, list[str], list[str]]
"""A script's folder, the words in it that may be paths, and the modules that it runs."""
_WORD = re.compile(r"""[^\s=;|&<>()"'`,:]+""")
_MODULE = re.compile(r"""(?:(?<!\S)-m\s*|\bimport\s+|\bfrom\s+|import_module\(["'])([\w.]+)""")
_VARIABLE_FOLDER = re.compile(r"^(\$\w+|\$\{.*\})?/")
_COMMENT_OR_OUTPUT = re.compile(r"""(?<!\S)#.*|>+\s*(\$\([^)]*\)|"[^"]*"|\S)+""")
_CONFIGS = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin")
# A script also mentions weights and results that only its training half uses.
_NAMED_IN_PYTHON = (*_CONFIGS, ".json", ".txt", ".names", ".npy", ".npz", ".py", ".sh")
_SCRIPT_BYTES = 1 << 20


def command_paths(arguments: Sequence[str], folder: Path, known: Container[str] = ()) -> list[str]:
    """The files that a command names, and those that its scripts and modules name in turn.

    The `known` ones have been searched before, and are not searched again.
    """
    line = " ".join(arguments)
    whole = [text for argument in arguments for text in (argument, argument.partition("=")[2])]
    found = dict.fromkeys(_config_files(arguments, folder))
    waiting = [(folder, [*filter(None, whole), *_WORD.findall(line)], _MODULE.findall(line))]
    waiting += _script_on_path(arguments[0], folder) if arguments else []
    import_folders = {folder: None}
    while waiting:
        start, words, modules = waiting.pop()
        folders = [start, folder]
        beside = (Path(path_from(place, word)) for place in folders for word in words)
        import_folders |= dict.fromkeys([start, *filter(os.path.isdir, beside)])
        paths = paths_named(words, folders) + _module_files(modules, import_folders)
        for path in (path for path in paths if path not in found):
            found[path] = None
            waiting += [] if path in known else _scanned(Path(path))
    return list(found)


def _config_files(arguments: Sequence[str], folder: Path) -> Iterator[str]:
    """Those in a folder that is given as `--config-dir=conf`. Other folders may be for output."""
    for before, argument in itertools.pairwise(["", *arguments]):
        option, _, value = argument.rpartition("=")
        path, name = Path(path_from(folder, value)), option or before * before.startswith("-")
        is_config = re.search("conf|cfg", f"{name} {path.name}") and os.path.isdir(path)
        if is_config and not folder.is_relative_to(path):
            yield from (str(file) for file in sorted(path.rglob("*")) if file.suffix in _CONFIGS)


def _script_on_path(name: str, folder: Path) -> list[_Mentions]:
    """A user's own tool, or the stub that pip writes for one."""
    program = shutil.which(name)
    if program is None or program.startswith(("/usr/bin/", "/bin/")):
        return []
    mentions = _scanned(Path(program))
    return [(folder, [program], []), *mentions] if mentions else []


def _module_files(modules: Sequence[str], folders: Iterable[Path]) -> list[str]:
    files: list[str] = []
    for finder in map(Finder, folders if modules else ()):
        for module in modules:
            finder.visit(f"{module}.__main__")
        files += map(str, finder.modules.values())
    return files


def _scanned(path: Path) -> list[_Mentions]:
    """What the file mentions, if it is a script."""
    try:
        with path.open(errors="replace") as file:
            shebang = file.readline(200)
            shebang = shebang if shebang.startswith("#!") else ""
            is_python = path.suffix == ".py" or "python" in shebang
            if not (is_python or path.suffix in (".sh", ".bash") or "sh" in shebang):
                return []
            file.seek(0)
            text = file.read(_SCRIPT_BYTES)
        if is_python:
            return [(path.parent, *_python_names(text))]
    except (OSError, SyntaxError, ValueError):
        return []
    text = _COMMENT_OR_OUTPUT.sub(" ", text)
    words = _WORD.findall(text)
    # A script finds its neighbours as "$HERE/predict.py" or "$(dirname "$0")/predict.py".
    words += [_VARIABLE_FOLDER.sub("", word) or "." for word in words]
    return [(path.parent, words, _MODULE.findall(text))]


def _python_names(text: str) -> tuple[list[str], list[str]]:
    nodes = list(ast.walk(ast.parse(text)))
    literals = list(strings_in([node.value for node in nodes if isinstance(node, ast.Constant)]))
    modules = _MODULE.findall(text)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
    # Any word may be a folder that the script imports from.
    folders = [word for word in literals if "sys.path" in text and not Path(word).suffix]
    return [word for word in literals if word.endswith(_NAMED_IN_PYTHON)] + folders, modules
