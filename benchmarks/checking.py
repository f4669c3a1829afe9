"""How fast `check` is, and how often it is right about copies.

    python benchmarks/checking.py DATA speed|copies
    python benchmarks/checking.py DATA leaks [--export FOLDER]

Times are CPU seconds on one thread.
"""

import argparse
import io
import logging
import os
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from _timing import require
from PIL import Image, ImageEnhance, ImageOps

import dpmbias as db

BLOOD = ("bccd", "draaslan", "txl")
PHOTOS_PER_EDIT = 30


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def speed(data: Path) -> None:
    """Reading the annotations counts towards `check`."""
    folders = [data / "blood" / name for name in BLOOD]
    paths = [sample.path for folder in folders for sample in db.load_dataset(folder)]

    def check() -> None:
        require(db.check(folders, n_jobs=1).record["images"] == len(paths), "images lost")

    def first_check() -> None:
        db.features.clear_cache()
        check()

    calls = first_check, check, lambda: [Image.open(path).convert("RGB").size for path in paths]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DPMBIAS_CACHE"] = cache
        rounds = [[cpu_seconds(call) for call in calls] for _ in range(3)]
    ours, again, theirs = np.min(rounds, axis=0)
    print(f"{len(paths)} images: check {ours:.1f} s, Pillow {theirs:.1f} s: {ours / theirs:.1f}×")
    print(f"a second check: {again:.1f} s, or {again / ours:.0%} of the first")


def copy_groups(result: db.report.Check) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    for row in result.tables["duplicates"].records():
        groups.setdefault(row["group"], []).append(row["image"])
    return list(groups.values())


def edits(rng: np.random.Generator) -> dict[str, Callable[[Image.Image], Image.Image]]:
    def crop(picture: Image.Image, least: float, most: float) -> Image.Image:
        size = rng.uniform(least, most, 2) * picture.size
        corner = rng.uniform(0, picture.size - size)
        return picture.crop((*corner, *(corner + size)))

    def recolour(picture: Image.Image) -> Image.Image:
        hue, *rest = picture.convert("HSV").split()
        shift = int(rng.integers(20, 236))
        shifted = Image.merge("HSV", [hue.point(lambda value: (value + shift) % 256), *rest])
        return ImageEnhance.Brightness(shifted.convert("RGB")).enhance(rng.uniform(0.6, 1.4))

    def turn(picture: Image.Image) -> Image.Image:
        return picture.transpose(Image.Transpose(rng.integers(7)))

    return {
        "a third of the size": lambda p: p.reduce(3),
        "flipped or turned, and stretched": lambda p: turn(p.resize((416, 416))),
        "recoloured": recolour,
        "cropped to 75–95% a side": lambda p: crop(p, 0.75, 0.95),
        "cropped to 55–75% a side": lambda p: crop(p, 0.55, 0.75),
        "cropped and mirrored": lambda p: ImageOps.mirror(crop(p, 0.75, 0.95)),
        "cropped and stretched": lambda p: crop(p, 0.85, 1).resize((416, 416)),
        "rotated by up to 45°": lambda p: p.rotate(rng.uniform(-45, 45), Image.Resampling.BILINEAR),
        "rotated, on a larger canvas": lambda p: p.rotate(rng.uniform(0, 360), expand=True),
    }


def copies(data: Path) -> None:
    """Edited photos of voc2007's test split, among all its photos and the frames of a video."""
    voc, changes = db.load_dataset(data / "voc2007"), edits(np.random.default_rng(0))
    kinds = [kind for kind in changes for _ in range(PHOTOS_PER_EDIT)]
    planted, samples = {}, [*voc, *db.load_dataset(data / "roadside")]
    for sample, kind in zip(voc.select("test"), kinds, strict=False):
        file = io.BytesIO()
        changes[kind](Image.fromarray(sample.read())).save(file, "JPEG", quality=75)
        samples.append(db.Sample(Image.open(file), name=f"copy of {sample.name}"))
        planted[sample.name, samples[-1].name] = kind
    groups = copy_groups(db.check(db.Dataset(samples), n_jobs=1))
    found = Counter(planted[tuple(group)] for group in groups if tuple(group) in planted)
    for kind in changes:
        print(f"{kind}: {found[kind]} of {PHOTOS_PER_EDIT}")
    others = [group for group in groups if tuple(group) not in planted]
    print(f"{found.total()} of {len(groups)} groups are planted pairs; the others: {others}")


def augmented(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A flip, a crop to 75%, a turn of 20°, shear, brightness, grey, blur and noise, at random."""
    size = (rng.uniform(0.75, 1, 2) * image.shape[:2]).astype(int)
    top, left = rng.integers(0, image.shape[:2] - size + 1)
    image = image[top : top + size[0], left : left + size[1]][:, :: rng.choice([1, -1])]
    height, width = (416, 416) if rng.random() < 0.5 else size.tolist()
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-20, 20), 1)
    across, down = np.tan(np.radians(rng.uniform(-10, 10, 2)))
    shear = np.array([[1, across, -across * height / 2], [down, 1, -down * width / 2]])
    warp = shear @ np.vstack([turn, (0, 0, 1)])
    image = cv2.warpAffine(cv2.resize(image, (width, height)), warp, (width, height))
    image = image * rng.uniform(0.7, 1.3) + rng.uniform(-25, 25)
    if rng.random() < 0.25:
        image = image.mean(axis=2, keepdims=True).repeat(3, axis=2)
    image = cv2.GaussianBlur(image.clip(0, 255), (0, 0), rng.uniform(0.1, 2.5))
    if rng.random() < 0.5:
        specks = rng.random((height, width)) < rng.uniform(0, 0.04)
        image[specks] = 255 * rng.integers(0, 2, (specks.sum(), 1))
    else:
        image += rng.normal(0, rng.uniform(0, 12), (height, width, 1))
    return image.clip(0, 255).astype(np.uint8)


def merged_apart(paths: list[Path], is_held_out: list[bool], *, hide: bool) -> list[str | None]:
    """Each file's split after a merge, or None. To `hide` names is to give them random ones."""
    rng = np.random.default_rng(0)
    names = [rng.bytes(8).hex() if hide else "/".join(path.parts[-3:]) for path in paths]
    samples = [
        db.Sample(path, [[1, 1, 9, 9]], ["thing"], name=name)
        for path, name in zip(paths, names, strict=True)
    ]
    splits = {"train": np.flatnonzero(np.logical_not(is_held_out))}
    splits["val"] = np.flatnonzero(is_held_out)
    with tempfile.TemporaryDirectory() as folder:
        dataset = db.Dataset(samples, name="all", splits=splits)
        merged = db.merge(dataset, out=f"{folder}/out", link=True, n_jobs=1)
    return [row["split"] for row in merged.manifest.records()]


def report_leaks(title: str, versions: list[list[Path]], others: list[Path]) -> None:
    """One version of each photo is held out. The rest are for training, among other photos."""
    paths = [path for its in versions for path in its] + others
    is_held_out = [number == 0 for its in versions for number in range(len(its))]
    is_held_out += [False] * len(others)
    split = dict(zip(paths, merged_apart(paths, is_held_out, hide=True), strict=True))
    left = sum({"train", "val"} <= {split[path] for path in its} for its in versions)
    dropped = sum(split[path] is None for path in others)
    print(f"{title}: {left} of {len(versions)} on both sides; {dropped} of {len(others)} others go")


def leaks(data: Path, export: Path | None) -> None:
    """What a merge leaves of augmented photos with hidden names, and what else it drops.

    The thresholds were chosen on voc2007's trainval split, and on the export's odd numbers.
    """
    rng = np.random.default_rng(0)
    photos = db.load_dataset(data / "voc2007", split="test")
    with tempfile.TemporaryDirectory() as folder:
        versions = [[Path(folder, f"{n}-{copy}.jpg") for copy in range(3)] for n in range(100)]
        for photo, paths in zip(photos, versions, strict=False):
            for path in paths:
                Image.fromarray(augmented(photo.read(), rng)).save(path, quality=80)
        others = [photo.path for photo in photos[100:]]
        report_leaks("voc2007, each version augmented", versions, others)
    if export is not None:
        by_stem = defaultdict(list)
        for path in sorted(export.glob("train/images/*.rf.*")):
            by_stem[path.name.partition(".rf.")[0]].append(path)
        even = [its for stem, its in by_stem.items() if int(re.findall(r"\d+", stem)[0]) % 2 == 0]
        report_leaks(export.name, even[:100], [photo.path for photo in photos[100:200]])
    for name in ("voc2007", "caltech101", "office_caltech", "blood/bccd", "roadside"):
        paths = sorted((data / name).rglob("*.jpg"))
        splits = merged_apart(paths, (rng.random(len(paths)) < 0.2).tolist(), hide=False)
        print(f"{name}, a fifth held out at random: {splits.count(None)} of {len(paths)} go")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of datasets")
    parser.add_argument("what", choices=["speed", "copies", "leaks"])
    parser.add_argument("--export", type=Path, help="for leaks; a Roboflow export, augmented")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    logging.disable(logging.WARNING)
    if arguments.what == "leaks":
        leaks(arguments.data, arguments.export)
    else:
        {"speed": speed, "copies": copies}[arguments.what](arguments.data)
