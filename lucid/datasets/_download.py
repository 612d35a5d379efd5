"""Fetch a file so that its name appears only once it is whole and its checksum is right."""

from __future__ import annotations

import hashlib
import http.client
import os
import urllib.request
import uuid
from collections.abc import Sequence
from pathlib import Path

from tqdm.auto import tqdm

MAX_DOWNLOAD_BYTES = 2**30
_CHUNK_BYTES = 2**16
_TIMEOUT_SECONDS = 30


def download(urls: Sequence[str], path: Path, md5: str) -> None:
    """Try each address in turn, unless `path` is already there with the right checksum."""
    if path.is_file() and _md5(path) == md5:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    failures = []
    for url in urls:
        try:
            _fetch(url, partial, path.name)
            if (actual := _md5(partial)) != md5:
                raise ValueError(f"its MD5 checksum is {actual}, but should be {md5}")
            os.replace(partial, path)
            return
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"\n  {url}: {error}")
        finally:
            partial.unlink(missing_ok=True)
    raise RuntimeError(
        f"could not download {path.name}:{''.join(failures)}\n"
        f"You can put the file in {str(path.parent)!r} yourself."
    )


def _fetch(url: str, path: Path, label: str) -> None:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        total = int(response.headers.get("Content-Length", 0))
        with tqdm(desc=label, total=total or None, unit="B", unit_scale=True) as progress:
            while chunk := response.read(_CHUNK_BYTES):
                progress.update(file.write(chunk))
                if max(total, file.tell()) > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES} bytes")
        if file.tell() < total:
            raise ValueError(f"the connection closed after {file.tell()} of {total} bytes")
        file.flush()
        os.fsync(file.fileno())


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
