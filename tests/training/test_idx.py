"""Folders of IDX files, as they are really found."""

import gzip

import numpy as np
import pytest

import refimpl
from refimpl.data import idx_images
from tests.support.idx import IMAGES, LABELS, idx, write


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{split}-{part}-idx{axes}-ubyte", bytes),
        ("{split}-{part}-idx{axes}-ubyte.gz", gzip.compress),
        ("{split}-{part}-idx{axes}-ubyte.gz", bytes),  # a browser unpacked it
        ("{split}-{part}.idx{axes}-ubyte", bytes),
        ("EMNIST-digits-{split}-{part}-IDX{axes}-ubyte (1).GZ", gzip.compress),
        ("raw/{split}-{part}-idx{axes}-ubyte", bytes),
        ("{split}-{part}-idx{axes}-ubyte/{split}-{part}-idx{axes}-ubyte", bytes),
    ],
)
def test_names_and_packings(name, pack, tmp_path):
    write(tmp_path, "._{split}-{part}-idx{axes}-ubyte", lambda _: b"a Mac's notes")
    for split in ("train", "test"):
        images, labels = idx_images(write(tmp_path, name, pack), split)
        assert (images.tolist(), labels.tolist()) == (IMAGES[:, None].tolist(), LABELS.tolist())


def test_colours_and_wide_labels(tmp_path):
    colours, wide = np.stack([IMAGES, IMAGES // 2], -1), (LABELS * np.int32(300)).astype(">i4")
    images, labels = idx_images(write(tmp_path, images=idx(colours), labels=idx(wide, 12)))
    assert ((images[:, 1] == IMAGES // 2).all(), labels.max()) == (True, 600)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"name": "{split}-{part}.csv"}, "has no train images: a file such as train-images-idx3"),
        ({"images": b"<html>Not found"}, "not an IDX file: it begins with b'<htm'"),
        ({"images": idx(IMAGES)[:-1]}, r"is cut short: the shape \(40, 12, 14\)"),
        ({"images": idx(IMAGES) + b"\n"}, "goes on past its end"),
        ({"pack": lambda content: gzip.compress(content)[:-20]}, "is cut short"),
        ({"images": b"\0\0\x08\x03" + np.array([40, 12, 14], "<u4").tobytes()}, "big-endian"),
        ({"images": idx(IMAGES.astype(">f4"), 13)}, "holds floats"),
        ({"images": idx(LABELS)}, r"must hold bytes of shape \(images, rows, columns\)"),
        ({"labels": idx(LABELS[1:])}, "one label for each of the 40 images"),
        ({"labels": idx(LABELS - 1, 9)}, "labels from -1 to 1"),
    ],
)
def test_a_bad_folder_names_the_cause(how, message, tmp_path):
    with pytest.raises(refimpl.RefimplError, match=message):
        idx_images(write(tmp_path, **how))


def test_two_data_sets_in_one_folder_are_ambiguous(tmp_path):
    for name in ("digits", "letters"):
        write(tmp_path, name + "-{split}-{part}-idx{axes}-ubyte")
    with pytest.raises(refimpl.InputError, match=r"several data sets: digits-.* and letters-"):
        idx_images(tmp_path)
