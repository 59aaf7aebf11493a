"""Tell the user's own files from those of libraries, of the system and of gridrank."""

import os
import re
import sys
from pathlib import Path

_LIBRARY_FOLDER = re.compile(r"/(site-packages|dist-packages|\.git|[^/]+\.(dist|egg)-info)(/|$)")
_INTERPRETER = re.compile(r"python[\d.]*")
_CACHES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR")
_PREFIXES = ("/usr", "/usr/local", sys.prefix, sys.base_prefix)
_PROGRAMS = ("/bin/", "/sbin/", "/proc/", "/sys/", *(f"{prefix}/bin/" for prefix in _PREFIXES))
_SYSTEM = (
    *_PROGRAMS,
    *(
        f"/{name}/"
        for name in ("dev", "etc", "lib", "lib64", "run/user", "run/secrets", "System", "Library")
    ),
    *(f"{prefix}/{name}" for prefix in _PREFIXES for name in ("lib", "share", "include", "cuda")),
    *(f"{os.environ[name]}/" for name in _CACHES if os.environ.get(name)),
    os.path.expanduser("~/."),
)
_OURS = (f"{Path(__file__).parent.parent}/",)


def is_users(path: str, grid_folder: str) -> bool:
    """Whether a file that a predictor opens is one whose change should void its predictions."""
    if _LIBRARY_FOLDER.search(path) or path.startswith(_OURS) or "/gridrank_kernels/" in path:
        return False
    # A project may itself lie in one of those folders.
    return all(f"{grid_folder}/".startswith(start) for start in _SYSTEM if path.startswith(start))


def is_program(path: str) -> bool:
    """An interpreter or a tool of the system. Upgrading one keeps predictions, as for a library."""
    return path.startswith(_PROGRAMS) or bool(_INTERPRETER.fullmatch(os.path.basename(path)))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
