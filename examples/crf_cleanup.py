"""Clean up a noisy segmentation of a photograph: python examples/crf_cleanup.py OUT.png"""

import sys

import numpy as np
from PIL import Image

import refimpl
from refimpl.layers.crf.demo import noisy_segmentation, starting_parameters


def main(path: str = "crf_cleanup.png") -> None:
    photograph = refimpl.data.photograph("astronaut")
    image = photograph[None] / 127.5 - 1
    truth, unary = noisy_segmentation(image, np.random.default_rng(0))

    crf = refimpl.layers.MultiStageCRF(kernel_size=5, iterations=3)
    disagreeing_costs_one = 1 - np.eye(2)
    pairwise = starting_parameters(crf.potential, channels=3)
    run = crf.forward(image, unary, None, disagreeing_costs_one, *pairwise)

    panels = [photograph.transpose(1, 2, 0)]
    for iteration, scores in enumerate(run.saved["scores"]):
        classes = scores.argmax(axis=1)
        print(f"after {iteration} iterations, {(classes != truth).mean():.1%} of pixels are wrong")
        panels.append(np.array([[31, 36, 48], [244, 244, 242]], np.uint8)[classes[0]])
    gap = np.full((len(panels[0]), 6, 3), 255, np.uint8)
    Image.fromarray(np.hstack([part for panel in panels for part in (panel, gap)][:-1])).save(path)
    print(f"wrote {path}: the photograph, the noisy segmentation, and each iteration")


if __name__ == "__main__":
    main(*sys.argv[1:2])
