"""Checkpoints on the Hugging Face Hub: `hf://org/name@revision`, optionally `:path/to/file`."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gridrank.errors import InputError, import_extra, log
from gridrank.models.checkpoints import HubCheckpoint

SCHEME = "hf://"
_REFERENCE = re.compile(r"([\w.-]+/[\w.-]+)(?:@([^:]+))?(?::(.*?)/?)?")
_OTHER_FRAMEWORKS = ["*.h5", "*.msgpack", "*.onnx", "*.ot", "*.tflite", "*.mlmodel"]
_PICKLES = ["*.bin", "*.pt", "*.pth"]
_WEIGHTS = ["*.safetensors", "*.ckpt", "*.onnx", *_PICKLES]
_DOCUMENTS = ["*.md", ".git*", "LICENSE*", "*.png", "*.jpg"]


def pin(reference: str) -> tuple[HubCheckpoint, str]:
    """The checkpoint at the commit that the reference names now, and a label for it."""
    repo, revision, path = _parse(reference)
    if re.fullmatch(r"[0-9a-fA-F]{40}", revision):
        commit, label = revision, f"{repo}@{revision[:7]}"
    else:
        with _hub(reference) as hub:
            commit = _commit(hub, repo, revision)
        label = repo if revision == "main" else f"{repo}@{revision}"
    return HubCheckpoint(reference, repo, commit.lower(), path), f"{label}:{path}".rstrip(":")


def fetch(checkpoint: HubCheckpoint) -> Path:
    """Download the pinned commit. The driver does this, as compute nodes often have no network."""
    reference, commit = checkpoint.reference, checkpoint.commit
    repo, revision, path = _parse(reference)
    with _hub(reference) as hub:
        if is_offline := hub.is_offline_mode():
            snapshot = _downloaded(hub, checkpoint, path)
        else:
            patterns = _patterns(path, hub.list_repo_files(repo, revision=commit))
            # By the branch's name first, so that the cache can resolve that name offline later.
            snapshot = Path(hub.snapshot_download(repo, revision=revision, **patterns))
            if snapshot.name != commit:
                snapshot = Path(hub.snapshot_download(repo, revision=commit, **patterns))
    if not (snapshot / path).exists():
        holder = "what is downloaded" if is_offline else "the repository"
        otherwise = ", or run once without HF_HUB_OFFLINE" if is_offline else ""
        raise InputError(f"{reference}: {holder} has no {path!r}. Check the path{otherwise}.")
    return snapshot / path


def _commit(hub: Any, repo: str, revision: str) -> str:
    if hub.is_offline_mode():
        return Path(hub.snapshot_download(repo, revision=revision, allow_patterns=[])).name
    return str(hub.model_info(repo, revision=revision).sha)


def _downloaded(hub: Any, checkpoint: HubCheckpoint, path: str) -> Path:
    """The snapshot as it is in the cache. A download with a filter leaves only part of one."""
    find = partial(
        hub.snapshot_download, checkpoint.repo, revision=checkpoint.commit, local_files_only=True
    )
    snapshot = Path(find(allow_patterns=[]))
    files = (file for file in (snapshot / path).rglob("*") if file.is_file())
    has_weights = any(file.match(kind) for file in files for kind in _WEIGHTS)
    try:
        find(**_only(path) or {"ignore_patterns": _OTHER_FRAMEWORKS + _PICKLES + _DOCUMENTS})
    except FileNotFoundError as error:  # the client names what it knows to be missing
        if not has_weights:
            raise
        lacks = str(error).partition(". ")[0]
        log.warning(f"{checkpoint.reference}: only what is downloaded can be used. {lacks}.")
    return snapshot


def _patterns(path: str, names: list[str]) -> dict[str, list[str]]:
    """Which files to download. Of weights that come in several formats, one is enough."""
    safe = any(name.endswith(".safetensors") for name in names)
    return _only(path) or {"ignore_patterns": _OTHER_FRAMEWORKS + (_PICKLES if safe else [])}


def _only(path: str) -> dict[str, list[str]]:
    return {"allow_patterns": [glob.escape(path), f"{glob.escape(path)}/*"]} if path else {}


def _parse(reference: str) -> tuple[str, str, str]:
    match = _REFERENCE.fullmatch(reference.removeprefix(SCHEME))
    if match is None or ".." in (match[3] or "").split("/") or (match[3] or "").startswith("/"):
        raise InputError(f"{reference}: write it as {SCHEME}org/name or {SCHEME}org/name@revision.")
    return match[1], match[2] or "main", match[3] or ""


@contextmanager
def _hub(reference: str) -> Iterator[Any]:
    hub = import_extra("huggingface_hub", "hub")
    try:
        yield hub
    except Exception as error:  # the client's errors share no base class
        cause = str(error).strip().partition("\n")[0]
        advice = (
            "Run once without HF_HUB_OFFLINE, where there is a network, to download it."
            if hub.is_offline_mode()
            else "Check the name, your login and the network, or set HF_HUB_OFFLINE=1 to use a "
            "copy that is already downloaded."
        )
        raise InputError(f"{reference}: the Hub did not give it ({cause}). {advice}") from error
