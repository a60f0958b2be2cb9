from pathlib import Path

import numpy as np
import pytest

from refimpl import data


def test_fashion_mnist_begins_as_the_original_does():
    images, labels = data.fashion_mnist()
    assert (images.shape, images.dtype) == ((5000, 1, 28, 28), np.uint8)
    assert labels[:8].tolist() == [9, 0, 0, 3, 0, 2, 7, 2]
    assert data.fashion_mnist("test")[1][:8].tolist() == [9, 2, 1, 1, 6, 1, 4, 6]


def test_the_labels_belong_to_the_images():
    (train, labels), (test, truth) = data.fashion_mnist("train"), data.fashion_mnist("test")
    means = np.stack([train[labels == k].mean(axis=0) for k in range(10)], axis=1)
    assert (((test - means) ** 2).sum(axis=(2, 3)).argmin(axis=1) == truth).mean() > 0.6


@pytest.mark.parametrize("name", data.GARMENTS + data.PHOTOGRAPHS)
def test_a_picture_is_scaled_for_a_layer(name):
    planes = data.picture(name.upper(), shrink=2)
    assert planes.shape[1:] == (14, 14)
    assert -1 <= planes.min() < 0 < planes.max() <= 1


def test_it_all_fits_in_3_mb_with_its_licences():
    folder = Path(data.__file__).parent
    assert sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) < 3_000_000
    credits = (folder / "LICENSES.md").read_text(encoding="utf-8")
    assert all(name in credits for name in ("Zalando", *data.PHOTOGRAPHS))
