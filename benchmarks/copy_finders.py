"""The search for copies beside imagededup and cleanvision: time, and recall of the same copies.

    pip install . imagededup cleanvision    # in an environment of its own: they bring PyTorch
    python benchmarks/copy_finders.py DATA [--rounds 3]

The 400 test photos of voc2007 lie in one folder with edited copies of 330 of them, under random
names. Each tool runs with its default thresholds on one worker. Times are the least CPU seconds,
those of child processes included.
"""

import argparse
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from checking import PHOTOS_PER_EDIT, augmented, edits
from cleanvision import Imagelab
from imagededup.methods import DHash, PHash
from PIL import Image

import dpmbias as db
from dpmbias.curation import find_duplicates

Pairs = set[frozenset[str]]


def plant(data: Path, folder: Path) -> dict[str, Pairs]:
    """Fill the folder, and give the planted pairs by their kind of edit."""
    rng = np.random.default_rng(0)
    changes = {"recompressed": lambda picture: picture} | edits(rng)
    changes["all at once, with blur and noise"] = lambda picture: Image.fromarray(
        augmented(np.asarray(picture), rng)
    )
    kinds = [kind for kind in changes for _ in range(PHOTOS_PER_EDIT)]
    planted: dict[str, Pairs] = {kind: set() for kind in changes}
    for number, photo in enumerate(db.load_dataset(data / "voc2007", split="test")):
        original, copy = (f"{rng.bytes(8).hex()}.jpg" for _ in range(2))
        (folder / original).write_bytes(photo.path.read_bytes())
        if number < len(kinds):
            changes[kinds[number]](Image.fromarray(photo.read())).save(folder / copy, quality=75)
            planted[kinds[number]].add(frozenset((original, copy)))
    return planted


def ours(folder: Path) -> Pairs:
    """Pairs that are the same picture. The cache starts empty."""
    paths = sorted(folder.iterdir())
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DPMBIAS_CACHE"] = cache
        found = find_duplicates(list(map(db.Sample, paths)), n_jobs=1)
    return pairs_in([[paths[position].name for position in its] for its in found.members()])


def imagededup(method: type) -> Callable[[Path], Pairs]:
    def search(folder: Path) -> Pairs:
        near = method(verbose=False).find_duplicates(
            image_dir=folder, num_enc_workers=1, num_dist_workers=1
        )
        return {frozenset((name, other)) for name, others in near.items() for other in others}

    return search


def cleanvision(folder: Path) -> Pairs:
    lab, kinds = Imagelab(str(folder), verbose=False), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    sets = [its for kind in kinds for its in lab.info[kind]["sets"]]
    return pairs_in([list(map(os.path.basename, its)) for its in sets])


def pairs_in(groups: list[list[str]]) -> Pairs:
    return {frozenset(pair) for group in groups for pair in combinations(group, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of datasets")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)
    tools = {
        "dpmbias": ours,
        "imagededup, PHash": imagededup(PHash),
        "imagededup, DHash": imagededup(DHash),
        "cleanvision": cleanvision,
    }
    seconds, found = dict.fromkeys(tools, np.inf), {}
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere:
        planted = plant(options.data, Path(folder))
        for name, search in list(tools.items()) * options.rounds:
            start = sum(os.times()[:4])
            with redirect_stderr(nowhere):
                found[name] = search(Path(folder))
            seconds[name] = min(seconds[name], sum(os.times()[:4]) - start)
    every = set().union(*planted.values())
    rows = {kind: [len(its & pairs) for its in found.values()] for kind, pairs in planted.items()}
    rows[f"all {len(every)}"] = [len(its & every) for its in found.values()]
    rows["other pairs"] = [len(its - every) for its in found.values()]
    rows["CPU seconds"] = [f"{its:.1f}" for its in seconds.values()]
    print(f"| copies found, of {PHOTOS_PER_EDIT} | {' | '.join(tools)} |")
    print("|---" * (len(tools) + 1) + "|")
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
