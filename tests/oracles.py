"""Plain NumPy versions of kernels, for tests of more than one package."""

import numpy as np

ANGLES = np.radians(np.arange(9) * 20)
DIRECTIONS = np.round([np.cos(ANGLES), np.sin(ANGLES)], 4)


def slow_hog(image, cell):
    """The definition, in float64."""
    image = np.atleast_3d(image).astype(float)
    height, width = image.shape[:2]
    rows, columns = int(height / cell + 0.5), int(width / cell + 0.5)
    y, x = np.mgrid[1 : rows * cell - 1, 1 : columns * cell - 1].reshape(2, -1)
    ry, rx = np.minimum(y, height - 2), np.minimum(x, width - 2)
    dx, dy = image[ry, rx + 1] - image[ry, rx - 1], image[ry + 1, rx] - image[ry - 1, rx]
    strongest = (np.arange(len(y)), (dx**2 + dy**2).argmax(1))
    dx, dy = dx[strongest], dy[strongest]
    dots = dx[:, None] * DIRECTIONS[0] + dy[:, None] * DIRECTIONS[1]
    best = abs(dots).argmax(1)
    bins = best + 9 * (dots[np.arange(len(y)), best] < 0)
    histogram = np.zeros((rows + 2, columns + 2, 18))
    py, px = (y + 0.5) / cell + 0.5, (x + 0.5) / cell + 0.5
    for cy in (np.floor(py), np.floor(py) + 1):
        for cx in (np.floor(px), np.floor(px) + 1):
            share = (1 - abs(py - cy)) * (1 - abs(px - cx))
            np.add.at(histogram, (cy.astype(int), cx.astype(int), bins), share * np.hypot(dx, dy))
    signed = histogram[1:-1, 1:-1]
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = (unsigned**2).sum(2)
    block = (energy[:-1, :-1] + energy[1:, :-1] + energy[:-1, 1:] + energy[1:, 1:] + 1e-4) ** -0.5
    norms = np.stack([block[1:, 1:], block[:-1, 1:], block[1:, :-1], block[:-1, :-1]], axis=2)
    both = np.dstack([signed, unsigned])[1:-1, 1:-1]
    capped = np.minimum(both[:, :, None, :] * norms[..., None], 0.2)
    return np.dstack([capped.sum(2) / 2, 0.2357 * capped[..., :18].sum(3), 0 * both[..., :1]])
