"""CIFAR-10 and CIFAR-100, read from their "python version" without running its pickles."""

from __future__ import annotations

import io
import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import lucid
from lucid.datasets._base import Folder, InMemoryImages, Transform

MAX_MEMBER_BYTES = 2**28


class CIFAR10(InMemoryImages):
    """Colour 32×32 photos of 10 classes: 50,000 for training and 10,000 for testing.

    `root` holds the archive or its unpacked folder, or is that folder.
    `data` is a uint8 array of shape (N, 32, 32, 3), and `targets` a list.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    _train_files: tuple[str, ...] = tuple(f"data_batch_{number}" for number in range(1, 6))
    _test_file, _meta_file = "test_batch", "batches.meta"
    _labels_key, _names_key = "labels", "label_names"

    def __init__(
        self,
        root: Folder,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        names = [self._meta_file, *(self._train_files if train else [self._test_file])]
        meta, *batches = self._read(names, download)
        try:
            self.classes = list(meta[self._names_key])
            self.targets = [int(label) for batch in batches for label in batch[self._labels_key]]
            rows = np.concatenate([batch["data"] for batch in batches], dtype=np.uint8)
            planes = rows.reshape(len(self.targets), 3, 32, 32)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            kind = type(self).__name__
            raise RuntimeError(f"the files in {self.root!r} are not {kind}: {error!r}") from None
        self.data = planes.transpose(0, 2, 3, 1)

    def _read(self, names: list[str], download: bool) -> list[Any]:
        root = Path(self.root)
        for folder in (root / self.base_folder, root):
            if all((folder / name).is_file() for name in names):
                return [lucid.load(folder / name) for name in names]
        archive = root / self.filename
        if download:
            from lucid.datasets._download import download as fetch

            fetch([self.url], archive, self.tgz_md5)
        elif not archive.is_file():
            raise RuntimeError(
                f"{type(self).__name__}: found neither {self.filename} nor a complete "
                f"{self.base_folder} in {self.root!r}. Pass download=True to fetch it."
            )
        return _read_archive(archive, [f"{self.base_folder}/{name}" for name in names])


class CIFAR100(CIFAR10):
    """Colour 32×32 photos of 100 classes, in the format and sizes of `CIFAR10`."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    _train_files = ("train",)
    _test_file, _meta_file = "test", "meta"
    _labels_key, _names_key = "fine_labels", "fine_label_names"


def _read_archive(path: Path, names: list[str]) -> list[Any]:
    """Read members into memory. Nothing is unpacked, so the archive's paths reach no disk."""
    found = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.size > MAX_MEMBER_BYTES:
                    raise ValueError(
                        f"{member.name} is beyond the limit of {MAX_MEMBER_BYTES} bytes"
                    )
                name = member.name.removeprefix("./")
                if name in names and member.isfile() and (file := archive.extractfile(member)):
                    found[name] = lucid.load(io.BytesIO(file.read()))
            while archive.fileobj and archive.fileobj.read(2**20):  # gzip's checksum comes last
                pass
        if missing := [name for name in names if name not in found]:
            raise ValueError(f"it lacks {missing[0]}")
    except (tarfile.TarError, EOFError, zlib.error, OSError, ValueError, lucid.LoadError) as error:
        raise RuntimeError(
            f"{str(path)!r} is not a whole archive: {error}. Pass download=True to replace it."
        ) from None
    return [found[name] for name in names]
