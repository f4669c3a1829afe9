"""The four-dataset `unseen` car study, against the same 16 detectors trained and scored one by one.

Tuning is off, so that both sides train the same models, and the data is thinned to keep the run
to minutes. The study also pays for its search for duplicates and its bootstrap.

python benchmarks/sharing.py DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from _subjects import CAR_DATASETS
from _timing import Comparison, race, require

import dpmbias as db

CLASS = "car,car_side"
FLOOR = 1.3
ONE_IN = 6


def run(data: Path) -> Iterator[Comparison]:
    datasets = {name: thinned(db.load_dataset(data / name)) for name in CAR_DATASETS}
    db.Detector(CLASS, rounds=1, n_jobs=1).fit(datasets["caltech101"])
    shared, alone = {}, {}

    def together() -> None:
        shared.update(db.study("unseen", datasets.values(), CLASS, tune=False, n_jobs=1).outcomes)

    def one_by_one() -> None:
        for trial, outcome in shared.items():
            model = db.Detector(**outcome.model.get_params())
            alone[trial] = model.fit([datasets[n] for n in trial.sources]).score(outcome.dataset)

    seconds = race({"together": together, "one by one": one_by_one}, rounds=1)
    for trial, ap in alone.items():
        require(abs(ap - shared[trial].ap.value) < 1e-9, f"AP differs for {trial}")
    yield Comparison(
        f"unseen car study, {len(shared)} untuned detectors, one image in {ONE_IN}",
        "the same, one by one",
        seconds["together"],
        seconds["one by one"],
        floor=FLOOR,
        work_done="every AP is equal",
    )


def thinned(dataset: db.Dataset) -> db.Dataset:
    """Some of the images, with the splits left for the study to choose from."""
    subset = dataset[::ONE_IN]
    subset.split = None
    return subset


if __name__ == "__main__":
    for comparison in run(Path(sys.argv[1])):
        print(f"{comparison}: {comparison.ratio:.2f}×")
