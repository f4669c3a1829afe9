"""Time and memory of `check` and `merge` on many small synthetic images, with planted copies.

    python benchmarks/many_images.py COUNT... [--jobs 1] [--folder DIR]

The images are 160 × 120 JPEG files with random names, and one COCO file gives each seven outlined
objects. One image in a hundred is a mirrored crop of an earlier one. Each step runs in a process of
its own, and its time includes the imports. A million images need 40 GB in DIR, and 14 GB in TMPDIR.
"""

import argparse
import json
import logging
import multiprocessing
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

SIZE = 160, 120
BOXES = 7  # an image, as in COCO
VERTICES = 24  # of an outline, as in COCO
COPY_EVERY = 100  # images
ADDED = 0.01  # share of the images that the last check has more
FEW = 200  # images, whose peak is what the program needs for itself


class Step(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    copies: list[list[str]]


def name_of(number: int) -> str:
    """Letters that follow no order, so that no name gives a copy away."""
    letters = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}".translate(
        str.maketrans("0123456789", "ghijklmnop")
    )
    return f"{letters}.jpg"


def original_of(number: int) -> int | None:
    """For a planted copy, an earlier image that is no copy, and has no other."""
    block, position = divmod(number, COPY_EVERY)
    if position < COPY_EVERY - 1:
        return None
    return block // 2 * COPY_EVERY + block % 2


def write_images(root: Path, numbers: range) -> None:
    import cv2

    cv2.setNumThreads(1)

    def picture(number: int) -> np.ndarray:
        if (original := original_of(number)) is None:
            source = np.random.default_rng(number).integers(0, 256, (15, 20, 3), np.uint8)
        else:
            source = picture(original)[10:110, 140:10:-1]
        return cv2.resize(source, SIZE, interpolation=cv2.INTER_CUBIC)

    (root / "images").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        path = str(root / "images" / name_of(number))
        cv2.imwrite(path, picture(number), [cv2.IMWRITE_JPEG_QUALITY, 75])


def write_annotations(root: Path, count: int) -> None:
    """All images have the same boxes. A reader can't gain from that, and it is quick to write."""
    rng, objects = np.random.default_rng(0), []
    for _ in range(BOXES):
        corner = rng.uniform(0, np.array(SIZE) - 30).round(2)
        entry = {"category_id": 1, "bbox": [*corner.tolist(), 30, 30], "area": 706.5, "iscrowd": 0}
        points = corner + rng.uniform(0, 30, (VERTICES, 2))
        entry["segmentation"] = [points.round(2).ravel().tolist()]
        objects.append(json.dumps(entry)[1:])

    def images() -> Iterator[str]:
        for n in range(count):
            yield json.dumps({"id": n, "file_name": name_of(n), "width": 160, "height": 120})

    def annotations() -> Iterator[str]:
        for n in range(count * BOXES):
            yield f'{{"id": {n + 1}, "image_id": {n // BOXES}, {objects[n % BOXES]}'

    with open(root / "instances.json", "w") as file:
        file.write('{"categories": [{"id": 1, "name": "thing"}]')
        for key, items in (("images", images()), ("annotations", annotations())):
            file.write(f', "{key}": [{next(items)}')
            file.writelines(f", {item}" for item in items)
            file.write("]")
        file.write("}")


def run_step(command: str, root: Path, n_jobs: int) -> Step:
    import dpmbias as db

    logging.disable(logging.WARNING)
    groups: dict[int, list[str]] = {}
    if command == "merge":
        db.merge(root, out=root.parent / "merged", to="coco", n_jobs=n_jobs)
    elif table := db.check(root, n_jobs=n_jobs).tables.get("duplicates"):
        for row in table.records():
            groups.setdefault(row["group"], []).append(os.path.basename(row["image"]))
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return Step(time.process_time(), 1024 * int(kilobytes), list(groups.values()))


def alone(command: str, root: Path, n_jobs: int) -> Step:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        step = pool.submit(run_step, command, root, n_jobs).result()
    shutil.rmtree(root.parent / "merged", ignore_errors=True)
    return step


def steps(count: int, options: argparse.Namespace) -> Iterator[tuple[str, int, Step]]:
    """Each step's title, its number of images, and what it took."""
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        os.environ["DPMBIAS_CACHE"] = os.path.join(folder, "cache")
        root, more = Path(folder, "dataset"), round(count * (1 + ADDED))
        write_images(root, range(count))
        write_annotations(root, count)
        yield "`check`", count, alone("check", root, options.jobs)
        yield "`check` again", count, alone("check", root, options.jobs)
        yield "`merge` after it", count, alone("merge", root, options.jobs)
        write_images(root, range(count, more))
        write_annotations(root, more)
        yield f"`check` with {ADDED:.0%} more", more, alone("check", root, options.jobs)


def found(step: Step, count: int) -> str:
    planted = {
        frozenset(map(name_of, (original_of(number), number)))
        for number in range(COPY_EVERY - 1, count, COPY_EVERY)
    }
    right = len(planted.intersection(map(frozenset, step.copies)))
    return f"{right:,} of {len(planted):,}, and {len(step.copies) - right} others"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", type=int, nargs="+", metavar="COUNT")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--folder", help="where to write; by default, TMPDIR")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    own = {title: step.peak_bytes for title, _, step in steps(FEW, options)}
    print("| images | step | CPU seconds | peak, MB | kB an image | copies found |")
    print("|---" * 6 + "|")
    for count in options.counts:
        for title, images, step in steps(count, options):
            each = (step.peak_bytes - own[title]) / (images - FEW) / 1000
            cells = [
                f"{count:,}",
                title,
                f"{step.cpu_seconds:,.1f}",
                f"{step.peak_bytes / 1e6:,.0f}",
            ]
            cells += [f"{each:.1f}", "" if "merge" in title else found(step, images)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
