"""Data sets kept as one folder for each class."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lucid.datasets._base import Folder, Transform, VisionDataset
from lucid.datasets._images import default_loader

IMG_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".ppm", ".pgm", ".bmp"),
    *(".tif", ".tiff", ".webp", ".gif", ".avif"),
)
_UNREADABLE_PHOTOS = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found")


class DatasetFolder(VisionDataset):
    """Files under `root/<class>/`, at any depth, opened by `loader`. Hidden files are left out.

    Classes are numbered in sorted order. `samples` lists each file's path and class number.
    """

    def __init__(
        self,
        root: Folder,
        loader: Callable[[str], Any],
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        call = type(self).__name__
        if (extensions is None) == (is_valid_file is None):
            raise ValueError(f"{call}: pass exactly one of extensions and is_valid_file")
        self.loader = loader
        self.extensions = (extensions,) if isinstance(extensions, str) else extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        endings = tuple(extension.lower() for extension in self.extensions or ())
        accepts = is_valid_file or (lambda path: path.lower().endswith(endings))
        self.samples: list[tuple[str, int]] = []
        skipped = []
        for name, target in sorted(self.class_to_idx.items()):
            folder, count = os.path.join(self.root, name), len(self.samples)
            for path in _files(folder, ()):
                if accepts(path):
                    self.samples.append((path, target))
                elif endings == IMG_EXTENSIONS and path.lower().endswith(_UNREADABLE_PHOTOS):
                    skipped.append(path)
            if len(self.samples) == count and not allow_empty:
                wanted = f"ends in one of {', '.join(endings)}" if endings else "is valid"
                raise FileNotFoundError(
                    f"{call}: no file in {folder!r} {wanted}. Remove it, or pass allow_empty=True."
                )
        if skipped:
            warnings.warn(
                f"{call}: left out {len(skipped)} photos that Pillow cannot read, such as "
                f"{skipped[0]!r}. Convert them to JPEG.",
                stacklevel=3,
            )
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: Folder) -> tuple[list[str], dict[str, int]]:
        """Return the class names, and the number of each. Override it to choose others."""
        classes = [entry.name for entry in _visible(directory) if entry.is_dir()]
        if not classes:
            raise FileNotFoundError(
                f"{type(self).__name__}: {str(directory)!r} has no class folders. Expected files "
                f"such as {str(Path(directory, 'cat', '1.jpg'))!r}."
            )
        return classes, {name: index for index, name in enumerate(classes)}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """Images under `root/<class>/`, each given as an upright RGB Pillow image with its class."""

    def __init__(
        self,
        root: Folder,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples


def _visible(folder: Folder) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = (e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS)
        return sorted(shown, key=lambda entry: entry.name)


def _files(folder: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """Yield a folder's files, then its subfolders'. Links are followed, but not round a loop."""
    real = os.path.realpath(folder)
    if any(Path(ancestor).is_relative_to(real) for ancestor in ancestors):
        return
    entries = _visible(folder)
    yield from (entry.path for entry in entries if not entry.is_dir())
    for entry in entries:
        if entry.is_dir():
            yield from _files(entry.path, (*ancestors, real))
