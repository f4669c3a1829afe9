"""The paper's SIFT features of each dataset, as files with the arrays of the authors' archive."""

from pathlib import Path

import numpy as np
from protocol import CLASSES, TAKES_PART, open_dataset

from dpmbias._files import atomic_write
from dpmbias.classification import encode_datasets, fit_encoder

VOCABULARY_FROM = ("voc2007", "caltech101")  # their training splits


def sift_files(data: Path, output: Path, n_jobs: int) -> dict[str, Path]:
    """Write the files that `output` lacks. As in the paper, one vocabulary serves every model."""
    paths = {name: output / "sift" / f"{name}.npz" for name in TAKES_PART}
    if all(path.exists() for path in paths.values()):
        return paths
    datasets = {name: open_dataset(data, output, name, "classify", n_jobs) for name in paths}
    sources = [datasets[name].select("train") for name in VOCABULARY_FROM]
    encoder = fit_encoder("sift", sources, n_jobs=n_jobs)
    for name, path in paths.items():
        arrays = {"classes": np.array(TAKES_PART[name])}
        for split in ("train", "test"):
            part = datasets[name].select(split)
            X, readable = encode_datasets(encoder, [part], n_jobs=n_jobs)
            labels = part.presence([CLASSES[each] for each in TAKES_PART[name]])
            arrays[f"{split}_features"] = X[readable]
            arrays[f"{split}_labels"] = labels[readable].T
        with atomic_write(path) as file:
            np.savez(file, **arrays)
    return paths
