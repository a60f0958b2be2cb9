"""A small data set, as a folder of IDX files."""

import numpy as np

IMAGES = np.random.default_rng(0).integers(256, size=(40, 12, 14), dtype=np.uint8)
LABELS = np.arange(40, dtype=np.uint8) % 3


def idx(array, code=8):
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )


def write(folder, name="{split}-{part}-idx{axes}-ubyte", pack=bytes, images=None, labels=None):
    for split in ("train", "t10k"):
        for part, axes, content in (
            ("images", 3, images or idx(IMAGES)),
            ("labels", 1, labels or idx(LABELS)),
        ):
            path = folder / name.format(split=split, part=part, axes=axes)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pack(content))
    return folder
