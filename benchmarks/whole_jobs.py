"""Whole commands on one thread: against an earlier checkout, and twenty classes against one.

    python benchmarks/whole_jobs.py DATA VOC2007 CHECKOUT [training|audit|classes]...

CHECKOUT is commit 592c639, built in place with `python setup.py build_ext --inplace`. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from _subjects import CAR_DATASETS, photos
from _timing import Comparison, race
from run import row, use_one_thread

import dpmbias as db

HERE = Path(__file__).resolve().parents[1]
PEER = "commit 592c639"


def command(checkout: Path, *arguments: object) -> float:
    """Run that checkout's command, and return its peak memory in GB."""
    line = [sys.executable, "-m", "dpmbias", *map(str, arguments), "--jobs", "1"]
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | {"PYTHONPATH": str(checkout), "DPMBIAS_CACHE": empty}
        process = subprocess.Popen(line, cwd=checkout, env=variables, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed in {checkout}: {' '.join(line)}")
    return usage.ru_maxrss / 2**20


def against(checkout: Path, work: str, floor: float, rounds: int, *line: object) -> Comparison:
    calls = {str(each): partial(command, each, *line) for each in (HERE, checkout)}
    return Comparison(work, PEER, *race(calls, rounds).values(), floor, "default settings")


def training(data: Path, voc: Path, checkout: Path, out: Path) -> Iterator[Comparison]:
    line = "train", voc, "--class", "car", "-o", out / "car.npz"
    yield against(checkout, "`train`, cars, the whole VOC2007", 1.5, 3, *line)


def audit(data: Path, voc: Path, checkout: Path, out: Path) -> Iterator[Comparison]:
    folders = [data / name for name in CAR_DATASETS]
    line = "audit", *folders, "--class", "car,car_side", "-o", out / "report.html"
    yield against(checkout, "`audit`, the four car datasets", 2, 3, *line)


def classes(data: Path, voc: Path, checkout: Path, out: Path) -> Iterator[Comparison]:
    """Each ratio is the cost of twenty classes, in times that of one."""
    dataset, seconds, peaks = db.load_dataset(voc), [], []
    for names in (["car"], sorted(dataset.classes)):
        flags = [word for name in names for word in ("--class", name)]
        start = time.perf_counter()
        peaks.append(command(HERE, "train", voc, *flags, "-o", out / f"{len(names)}.npz"))
        seconds.append(time.perf_counter() - start)
    done = f"peak {peaks[0]:.1f} GB against {peaks[1]:.1f} GB"
    yield Comparison("`train`, cars, the whole VOC2007", "twenty classes", *seconds, None, done)

    models = {count: db.load_model(out / f"{count}.npz") for count in ("1", "20")}
    calls = {count: partial(model.predict, photos(data)[0]) for count, model in models.items()}
    yield Comparison("detection, cars, 500×375", "twenty classes", *race(calls, 30).values())


if __name__ == "__main__":
    use_one_thread()
    folders = [Path(argument).resolve() for argument in sys.argv[1:4]]
    jobs = {job.__name__: job for job in (training, audit, classes)}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[4:] or jobs:
            for comparison in jobs[name](*folders, Path(temporary)):
                print(row(comparison), flush=True)
