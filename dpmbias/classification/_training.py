"""One Unbias SVM per class, all on one matrix of features."""

from collections.abc import Sequence

import numpy as np

from dpmbias._parallel import parallel_map
from dpmbias.svm._weights import Weights

DEFAULT_C1 = 5.0
DEFAULT_C2 = 5.0
DEFAULT_LAM = 1.0
INTERCEPT_FEATURE = 1.0


def train_one_against_all(
    X: np.ndarray,
    labels: np.ndarray,
    dataset_ids: np.ndarray,
    names: Sequence[str],
    *,
    C1: float,
    C2: float,
    lam: float,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Weights:
    """Weights of shape (classes, d + 1), the intercept last.

    `X` is (n, d), `labels` (n, classes) holds 1, -1 or 0 to leave a row out, and `dataset_ids`
    (n,) indexes `names`.
    """
    from dpmbias.svm._dual import solve
    from dpmbias.svm._rows import Rows

    def train(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used = np.flatnonzero(y)
        solution = solve(
            rows.take(used),
            y[used],
            dataset_ids[used],
            n_datasets=len(names),
            C1=C1,
            C2=C2,
            lam=lam,
            seed=seed,
        )
        return solution.world.astype(np.float32), solution.biases.astype(np.float32)

    rows = Rows.from_matrix(X, intercept_feature=INTERCEPT_FEATURE)
    solutions = parallel_map(train, list(labels.T), n_jobs=n_jobs, description="training classes")
    world, biases = zip(*solutions, strict=True)
    return Weights(np.stack(world), dict(zip(names, np.stack(biases, axis=1), strict=True)))


def class_scores(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scores (..., classes) of features (..., d) under weights (classes, d + 1)."""
    products = np.einsum("...d,cd->...c", X, weights[:, :-1], dtype=np.float64)
    return products + INTERCEPT_FEATURE * weights[:, -1]
