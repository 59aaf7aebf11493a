"""Checkpoints on the Hugging Face Hub: `hf://org/name@revision`, optionally `:path/to/file`."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, import_extra

SCHEME = "hf://"
_REFERENCE = re.compile(r"([\w.-]+/[\w.-]+)(?:@([^:]+))?(?::(.*))?")
_OTHER_FRAMEWORKS = ["*.h5", "*.msgpack", "*.onnx", "*.ot", "*.tflite", "*.mlmodel"]
_PICKLES = ["*.bin", "*.pt", "*.pth"]


def pin(reference: str) -> tuple[str, str]:
    """The checkpoint key, which names a commit, and a label."""
    repo, revision, path = _parse(reference.removeprefix(SCHEME))
    commit = revision
    if not re.fullmatch(r"[0-9a-fA-F]{40}", revision):
        with _hub(reference) as hub:
            if hub.constants.HF_HUB_OFFLINE:
                commit = Path(
                    hub.snapshot_download(repo, revision=revision, allow_patterns=[])
                ).name
            else:
                commit = hub.model_info(repo, revision=revision).sha
    label = (
        repo if revision == "main" else f"{repo}@{commit[:7] if commit == revision else revision}"
    )
    return f"hf:{repo.lower()}@{commit.lower()}:{path}", f"{label}:{path}".rstrip(":")


def fetch(reference: str, key: str) -> Path:
    """Download the pinned commit. The driver does this, as compute nodes often have no network."""
    repo, _, path = _parse(reference.removeprefix(SCHEME))
    commit = _parse(key.removeprefix("hf:"))[1]
    with _hub(reference) as hub:
        if path:
            patterns = {"allow_patterns": [path, f"{path}/*"]}
        else:
            files = (
                [] if hub.constants.HF_HUB_OFFLINE else hub.list_repo_files(repo, revision=commit)
            )
            twice = not files or fnmatch.filter(files, "*.safetensors")
            patterns = {"ignore_patterns": _OTHER_FRAMEWORKS + (_PICKLES if twice else [])}
        location = Path(hub.snapshot_download(repo, revision=commit, **patterns)) / path
    if not location.exists():
        raise InputError(f"{reference}: the repository has no {path!r}. Check the path.")
    return location


def _parse(text: str) -> tuple[str, str, str]:
    match = _REFERENCE.fullmatch(text)
    if match is None or ".." in (match[3] or "").split("/") or (match[3] or "").startswith("/"):
        raise InputError(
            f"{SCHEME}{text}: write it as {SCHEME}org/name or {SCHEME}org/name@revision."
        )
    return match[1], match[2] or "main", match[3] or ""


@contextmanager
def _hub(reference: str) -> Iterator[Any]:
    hub = import_extra("huggingface_hub", "hub")
    try:
        yield hub
    except Exception as error:  # the client's errors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{reference}: the Hub did not give it ({cause}). Check the name, your login and the "
            "network, or set HF_HUB_OFFLINE=1 to use a copy that is already downloaded."
        ) from error
