"""MNIST and Fashion-MNIST, read from their IDX files."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import ClassVar

import numpy as np

import lucid
from lucid.datasets._base import Folder, InMemoryImages, Transform

MAX_IDX_BYTES = 2**30
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class MNIST(InMemoryImages):
    """Handwritten digits: 60,000 grey 28×28 images for training and 10,000 for testing.

    The four IDX files, gzipped or not, may be in `root`, `root/MNIST` or `root/MNIST/raw`.
    `data` is a uint8 tensor of shape (N, 28, 28), and `targets` an int64 tensor.
    """

    mirrors: ClassVar[list[str]] = ["https://ossci-datasets.s3.amazonaws.com/mnist/"]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes = [f"{digit} - {word}" for digit, word in enumerate(_DIGITS)]  # noqa: RUF012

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
        split = "train" if train else "t10k"
        images = self._read(f"{split}-images-idx3-ubyte", 3, download)
        labels = self._read(f"{split}-labels-idx1-ubyte", 1, download)
        if len(images) != len(labels) or labels.max(initial=0) >= len(self.classes):
            raise RuntimeError(
                f"{type(self).__name__}: the files in {self.root!r} do not belong together: "
                f"{len(images)} images, and {len(labels)} labels up to {labels.max(initial=0)}"
            )
        self.data = lucid.from_numpy(images)
        self.targets = lucid.from_numpy(labels.astype(np.int64))

    @property
    def raw_folder(self) -> str:
        """Where downloads go."""
        return str(Path(self.root, type(self).__name__, "raw"))

    def _read(self, stem: str, dimensions: int, download: bool) -> np.ndarray:
        raw = Path(self.raw_folder)
        names = (stem, f"{stem}.gz", stem.replace("-idx", ".idx"))
        for folder in (raw, raw.parent, Path(self.root)):
            for path in (folder / name for name in names):
                if path.is_file():
                    return _read_idx(path, dimensions)
        if not download:
            raise RuntimeError(
                f"{type(self).__name__}: found no {stem} or {stem}.gz in {self.root!r} or "
                f"{str(raw)!r}. Pass download=True to fetch it."
            )
        from lucid.datasets._download import download as fetch

        name = f"{stem}.gz"
        fetch([mirror + name for mirror in self.mirrors], raw / name, dict(self.resources)[name])
        return _read_idx(raw / name, dimensions)


class FashionMNIST(MNIST):
    """Zalando's photos of clothes, in the format and sizes of `MNIST`."""

    mirrors: ClassVar[list[str]] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources: ClassVar[list[tuple[str, str]]] = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes = [  # noqa: RUF012
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]


def _read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Read a magic number, big-endian sizes and bytes. Browsers unpack files and keep the name."""
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            if (magic := file.read(4)) != bytes([0, 0, 8, dimensions]):
                raise ValueError(f"it starts with {magic + file.read(16)!r}")
            shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
            if (size := math.prod(shape)) > MAX_IDX_BYTES:
                raise ValueError(f"its shape {shape} is beyond the limit of {MAX_IDX_BYTES} bytes")
            data = file.read(size + 1)
            if len(data) != size:
                raise ValueError(f"its length does not fit its shape, {shape}")
            return np.frombuffer(data, np.uint8).reshape(shape).copy()
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise RuntimeError(
            f"{str(path)!r} is not a whole IDX file: {error}. Delete it and download it again."
        ) from None
