"""Decoding images and loading datasets against peers, and how loading grows with their size.

python benchmarks/loading.py DATA
"""

import io
import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np
from _timing import Comparison, race, require
from PIL import Image

from dpmbias import Dataset, load_dataset
from dpmbias.data import read_image, write_dataset

BOXES_PER_IMAGE = 10
COCO_REPEATS = 100  # of 50 images, which makes a file the size of val2017's
LARGE_REPEATS = 800


def run(data: Path) -> Iterator[Comparison]:
    yield from decoding(sorted((data / "voc2007/JPEGImages").glob("*.jpg"))[:100])
    logging.disable(logging.WARNING)
    try:
        yield from against_peers(data)
        for form in ("coco", "csv", "voc", "yolo"):
            yield growth(form)
    finally:
        logging.disable(logging.NOTSET)


def decoding(paths: list[Path]) -> Iterator[Comparison]:
    readers = {
        "ours": read_image,
        "Pillow": lambda path: np.asarray(Image.open(path).convert("RGB")),
        "OpenCV imread": lambda path: cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB),
    }
    ours = read_image(paths[0]).astype(int)
    for name, read in readers.items():
        require(np.abs(read(paths[0]) - ours).mean() < 1, f"{name} gives other pixels")
    calls = {name: lambda r=read: sum(r(p).size for p in paths) for name, read in readers.items()}
    seconds = race(calls, rounds=5)
    for peer in list(readers)[1:]:
        work = f"decode {len(paths)} VOC JPEGs"
        yield Comparison(work, peer, seconds["ours"], seconds[peer], work_done="same pixels")


def against_peers(data: Path) -> Iterator[Comparison]:
    """Real annotations. We also find each image and read its header, which a peer may not."""
    import supervision
    from pycocotools.coco import COCO

    peer = supervision.DetectionDataset

    def count(dataset: supervision.DetectionDataset) -> int:
        return sum(map(len, dataset.annotations.values()))

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        coco, yolo, voc = Path(folder, "coco"), Path(folder, "yolo"), data / "voc2007"
        file = repeat_coco(data / "coco_json", coco, COCO_REPEATS)
        large = Path(folder, "large")
        large_file = repeat_coco(data / "coco_json", large, LARGE_REPEATS)
        write_dataset(Dataset(load_dataset(voc)), yolo, format="yolo")
        in_yolo = [str(yolo / name) for name in ("images/train", "labels/train", "data.yaml")]
        for name in ("images", "labels"):  # The peer reads one split.
            for path in (yolo / name / "val").iterdir():
                path.rename(yolo / name / "train" / path.name)
        in_voc = [str(voc / name) for name in ("JPEGImages", "Annotations")]
        comparisons = [
            loading("COCO", coco, "pycocotools", lambda: len(COCO(file).anns)),
            loading("COCO", large, "pycocotools", lambda: len(COCO(large_file).anns)),
            loading("VOC", voc, "supervision", lambda: count(peer.from_pascal_voc(*in_voc))),
            loading("YOLO", yolo, "supervision", lambda: count(peer.from_yolo(*in_yolo))),
        ]
    yield from comparisons


def loading(form: str, root: Path, peer: str, load: Callable[[], int]) -> Comparison:
    dataset, theirs = load_dataset(root), load()
    ours = sum(dataset.classes.values())
    require(abs(ours - theirs) <= 0.01 * ours, f"{peer} reads {theirs} boxes, and we {ours}")
    seconds = race({"ours": lambda: load_dataset(root), peer: load}, rounds=3)
    work = f"load {len(dataset):,} images' {form}"
    done = f"{ours:,} boxes against {theirs:,}"
    return Comparison(work, peer, seconds["ours"], seconds[peer], work_done=done)


def repeat_coco(source: Path, root: Path, repeats: int) -> str:
    """Write a few images' annotations many times over, with links to them; give the file."""
    document = json.loads((source / "annotations" / "instances_val2017.json").read_text())
    files = {sample.path.name: sample.path for sample in load_dataset(source)}
    images, annotations = [], []
    (root / "images").mkdir(parents=True)
    for image in document["images"]:
        its = [item for item in document["annotations"] if item["image_id"] == image["id"]]
        first = root / "images" / f"{len(images):012}.jpg"
        shutil.copyfile(files[image["file_name"]], first)
        for repeat in range(repeats):
            number = len(images)
            images.append(image | {"id": number, "file_name": f"{number:012}.jpg"})
            if repeat:
                os.link(first, root / "images" / images[-1]["file_name"])
            for item in its:
                annotations.append(item | {"id": len(annotations) + 1, "image_id": number})
    path = root / "instances.json"
    path.write_text(json.dumps(document | {"images": images, "annotations": annotations}))
    return str(path)


def growth(form: str) -> Comparison:
    """A ratio of 1 means linear."""
    with tempfile.TemporaryDirectory() as folder:
        roots = {boxes: Path(folder, str(boxes)) for boxes in (10_000, 100_000)}
        for boxes, root in roots.items():
            write_synthetic(root, form, boxes // BOXES_PER_IMAGE)

        def load(boxes: int) -> None:
            require(load_dataset(roots[boxes]).classes == {"car": boxes}, "boxes were lost")

        seconds = race({"small": lambda: load(10_000), "large": lambda: load(100_000)}, rounds=2)
    return Comparison(
        f"load 100,000 synthetic {form} boxes",
        "ten loads of 10,000",
        seconds["large"],
        10 * seconds["small"],
        work_done=f"every box read, {BOXES_PER_IMAGE} to an image",
    )


def write_synthetic(root: Path, form: str, images: int) -> None:
    """Links to one blank image, each with the same boxes."""
    root.mkdir()
    buffer = io.BytesIO()
    Image.new("RGB", (100, 100)).save(buffer, "JPEG")
    (root / "0.jpg").write_bytes(buffer.getvalue())
    for index in range(1, images):
        os.link(root / "0.jpg", root / f"{index}.jpg")
    for name, text in annotation_files(form, images).items():
        (root / name).write_text(text)


def annotation_files(form: str, images: int) -> dict[str, str]:
    lefts = range(1, BOXES_PER_IMAGE + 1)
    pairs = [(image, x) for image in range(images) for x in lefts]
    if form == "coco":
        document = {
            "images": [{"id": image, "file_name": f"{image}.jpg"} for image in range(images)],
            "annotations": [
                {"image_id": image, "category_id": 1, "bbox": [x, 9, 40, 40]} for image, x in pairs
            ],
            "categories": [{"id": 1, "name": "car"}],
        }
        return {"boxes.json": json.dumps(document)}
    if form == "csv":
        rows = "".join(f"{image}.jpg,car,{x},9,50,50\n" for image, x in pairs)
        return {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\n" + rows}
    if form == "yolo":
        rows = "".join(f"0 {0.3 + x / 100} 0.5 0.4 0.4\n" for x in lefts)
        return {f"{image}.txt": rows for image in range(images)} | {"classes.txt": "car"}
    sides = "<xmin>{}</xmin><ymin>9</ymin><xmax>50</xmax><ymax>50</ymax>"
    cars = "".join(
        f"<object><name>car</name><bndbox>{sides.format(x)}</bndbox></object>" for x in lefts
    )
    return {f"{image}.xml": f"<annotation>{cars}</annotation>" for image in range(images)}


if __name__ == "__main__":
    for row in run(Path(sys.argv[1])):
        print(f"{row.work}: {row.ours_seconds:.3f} s; {row.peer}: {row.peer_seconds:.3f} s")
