"""`torch.hub`: weights by URL, in PyTorch's cache. Lucid lacks `hub.load`."""

from __future__ import annotations

import hashlib
import os
import re
import urllib.request
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from tqdm import tqdm

import lucid

__all__ = [
    "HASH_REGEX", "_get_torch_home", "download_url_to_file", "get_dir", "load_state_dict_from_url",
    "load_url", "set_dir", "tqdm", "urlparse",
]  # fmt: skip

#: The start of a file's SHA-256 in its name, as in "resnet18-f37072fd.pth".
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_TIMEOUT_SECONDS = 30
_folder: str | None = None


def _get_torch_home() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", default))


def get_dir() -> str:
    """Return the folder of the cache."""
    return _folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the folder of the cache."""
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetch a file. Its name appears only once it is whole, and its SHA-256 starts as given."""
    path, digest = Path(dst).expanduser(), hashlib.sha256()
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as reply,
            partial.open("wb") as file,
        ):
            total = int(reply.headers.get("Content-Length", 0))
            with tqdm(total=total or None, unit="B", unit_scale=True, disable=not progress) as bar:
                while chunk := reply.read(2**16):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
            if file.tell() < total:
                raise RuntimeError(
                    f"{url}: the connection closed after {file.tell()} of {total} bytes"
                )
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"{url}: its SHA-256 is {digest.hexdigest()}, not {hash_prefix}...")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Load a checkpoint, fetching it unless the cache has it. `load` runs no code either way."""
    folder = Path(model_dir or Path(get_dir(), "checkpoints"))
    path = folder / (file_name or os.path.basename(urlparse(url).path))
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        found = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, found[1] if found else None, progress)
    return lucid.load(path, map_location=map_location, weights_only=weights_only)


load_url = load_state_dict_from_url
