"""Python runs this at start-up if it is on the path. It makes pandas look not installed."""

from importlib.machinery import PathFinder

find_installed = PathFinder.find_spec


def find_all_but_pandas(cls, name, path=None, target=None):
    return None if name == "pandas" else find_installed(name, path, target)


PathFinder.find_spec = classmethod(find_all_but_pandas)
