"""Training and detection on one thread: twenty classes against one. Linux only.

python benchmarks/whole_jobs.py DATA VOC2007
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from _subjects import photos
from _timing import Comparison, race
from run import row, use_one_thread

import dpmbias as db


def command(*arguments: object) -> float:
    """Run a command, and return its peak memory in GB."""
    line = [sys.executable, "-m", "dpmbias", *map(str, arguments), "--jobs", "1"]
    _, status, usage = os.wait4(subprocess.Popen(line).pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(line)}")
    return usage.ru_maxrss / 2**20


def classes(data: Path, voc: Path, out: Path) -> Iterator[Comparison]:
    """Each ratio is the cost of twenty classes, in times that of one."""
    dataset, seconds, peaks = db.load_dataset(voc), [], []
    for names in (["car"], sorted(dataset.classes)):
        flags = [word for name in names for word in ("--class", name)]
        start = time.perf_counter()
        peaks.append(command("train", voc, *flags, "-o", out / f"{len(names)}.npz"))
        seconds.append(time.perf_counter() - start)
    done = f"peak {peaks[0]:.1f} GB against {peaks[1]:.1f} GB"
    yield Comparison("`train`, cars, the whole VOC2007", "twenty classes", *seconds, None, done)

    models = {count: db.load_model(out / f"{count}.npz") for count in ("1", "20")}
    calls = {count: partial(model.predict, photos(data)[0]) for count, model in models.items()}
    yield Comparison("detection, cars, 500×375", "twenty classes", *race(calls, 30).values())


if __name__ == "__main__":
    use_one_thread()
    with tempfile.TemporaryDirectory() as temporary:
        for comparison in classes(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary)):
            print(row(comparison), flush=True)
