"""A root-only model's box regression, learnt from several subsets of the training images."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.detection._mixture import INTERCEPT_FEATURE, Mixture
from dpmbias.detection._regression import ridge
from dpmbias.detection._training.positives import RegressionExamples


def regression_vectors(
    mixture: Mixture, examples: Sequence[RegressionExamples], subsets: np.ndarray, n_jobs: int
) -> np.ndarray:
    """subsets × 4 × `mixture.size`, from each component's `examples`.

    `subsets` are masks over the images. A component with no example in one keeps its windows.
    """
    vectors = np.zeros((len(subsets), 4, mixture.size), np.float32)

    def regress(task: tuple[int, int]) -> None:
        component, subset = task
        cells, changes, images = examples[component]
        if not (kept := subsets[subset, images]).all():
            cells, changes = cells[kept], changes[kept]
        if len(cells):
            weights, intercepts = ridge(cells, mixture.features.byte_scale, changes)
            start, end = mixture.offsets[component] + np.array([0, cells.shape[1]])
            vectors[subset, :, start:end] = weights
            vectors[subset, :, end] = intercepts / INTERCEPT_FEATURE

    list(parallel_map(regress, product(range(len(examples)), range(len(subsets))), n_jobs=n_jobs))
    return vectors
