"""Folders of IDX files, the format of MNIST and its relatives."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path
from typing import Literal

import numpy as np

from refimpl.core import Array, InputError
from refimpl.core.errors import LimitError, about
from refimpl.core.names import find_name

MOST_BYTES = 2**30  # in one file, unpacked
_PREFIXES = {"train": "train", "test": "(t10k|test)"}
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4"}


def idx_images(
    folder: str | os.PathLike[str], split: Literal["train", "test"] = "train"
) -> tuple[Array, Array]:
    """Images (N, channels, rows, columns) of uint8, and their labels.

    The files are named as MNIST's are, as in train-images-idx3-ubyte, and may be gzipped.
    """
    split = find_name(split, _PREFIXES, "split")  # type: ignore[assignment]
    image_file, label_file = (_find(Path(folder), split, part) for part in ("images", "labels"))
    images, labels = _read(image_file), _read(label_file)
    if images.ndim not in (3, 4) or images.dtype != np.uint8 or not images.size:
        raise InputError(
            f"{image_file} must hold bytes of shape (images, rows, columns), with perhaps a last "
            f"axis of colours, but holds {images.dtype.name} of shape {images.shape}."
        )
    if labels.shape != images.shape[:1]:
        raise InputError(
            f"{label_file} must hold one label for each of the {len(images):,} images, "
            f"but has shape {labels.shape}."
        )
    if not 0 <= labels.min() <= labels.max() < 10_000:
        raise InputError(
            f"{label_file} has labels from {labels.min()} to {labels.max()}, "
            "but classes are numbered from 0 to at most 9,999."
        )
    planes = images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
    return planes.copy(), labels.astype(np.int64)


def _find(folder: Path, split: str, part: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}.")
    pattern = re.compile(rf"(?!\.)(.*{_PREFIXES[split]}.{part}).idx\d.*", re.IGNORECASE)
    # Some archives unpack each file into a folder of its own, and torchvision's go into raw/.
    for files in (folder.glob("*"), folder.glob("*/*")):
        found = sorted(
            (match[1].casefold(), len(path.name), path)
            for path in files
            if (match := pattern.fullmatch(path.name)) and path.is_file()
        )
        if found and found[0][0] != found[-1][0]:
            raise InputError(
                f"{folder} holds several data sets: {found[0][2].name} and {found[-1][2].name}. "
                "Put the one to use in a folder of its own."
            )
        if found:
            return found[0][2]  # a packed and an unpacked file hold the same
    example = f"{'train' if split == 'train' else 't10k'}-{part}-idx{3 if part == 'images' else 1}"
    raise InputError(f"{folder} has no {split} {part}: a file such as {example}-ubyte or its .gz.")


def _read(path: Path) -> Array:
    """Two zeros, a type, the number of axes, their lengths, and the data."""
    with about(str(path)):
        try:
            with path.open("rb") as raw:
                # A browser may unpack a download and leave its name, so the name cannot tell.
                file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                head = file.read(4)
                if len(head) < 4 or head[:2] != b"\0\0" or not 0 < head[3] <= 4:
                    raise InputError(f"it is not an IDX file: it begins with {head!r}.")
                if head[2] not in _DTYPES:
                    raise InputError("it holds floats, but images are bytes and labels integers.")
                dtype = np.dtype(_DTYPES[head[2]])
                shape = [int.from_bytes(file.read(4)) for _ in range(head[3])]
                size = math.prod(shape) * dtype.itemsize
                if size > MOST_BYTES:
                    raise LimitError(
                        f"its header gives the shape {tuple(shape)}, past the limit of 1 GiB. "
                        "Lengths in a header are big-endian."
                    )
                content = file.read(size + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"it cannot be read, or is cut short ({error}).") from error
        if len(content) != size:
            fault = "is cut short" if len(content) < size else "goes on past its end"
            raise InputError(f"it {fault}: the shape {tuple(shape)} takes {size:,} bytes.")
        return np.frombuffer(content, dtype).reshape(shape)
