"""Follow the user's imports from module to module, without running any."""

import ast
import importlib.util
import sysconfig
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

TARGET = "_target_"
_INSTALLED = {"site-packages", "dist-packages"}


class Finder:
    """Gathers `modules`, by name, and the `folders` that they are imported from."""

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
