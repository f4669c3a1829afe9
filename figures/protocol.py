"""The classes, datasets and splits of docs/results.md. They were fixed before any study was run."""

import json
from pathlib import Path

import numpy as np

import dpmbias as db
from dpmbias._files import atomic_write
from dpmbias.data import parse_classes
from dpmbias.studies._engine.splits import duplicate_groups, own_split, split_dataset

CLASSES = {
    "bird": "bird,emu,flamingo,flamingo_head,ibis,pigeon,rooster",
    "car": "car,car_side",
    "chair": "chair,windsor_chair",
    "dog": "dog,dalmatian",
    "person": "person,faces",
}
# A dataset takes part in each class that at least 50 of its images hold.
TAKES_PART = {
    "voc2007": list(CLASSES),
    "caltech101": list(CLASSES),
    "openimages": ["car"],
    "roadside": ["car"],
    "pennfudan": ["person"],
    "coco_yolo": ["person"],
}
# The folders that differ from a dataset's name. Only a part of Caltech101 has boxes here.
FOLDERS = {
    "classify": {"voc2007": "voc2007_whole", "caltech101": "caltech101_whole"},
    "detect": {"voc2007": "voc2007_whole"},
}


def datasets_of(class_name: str) -> list[str]:
    return [name for name, classes in TAKES_PART.items() if class_name in classes]


def open_dataset(data: Path, output: Path, name: str, task: str, n_jobs: int) -> db.Dataset:
    """A dataset with the splits "train" and "test", which are drawn once and kept in `output`."""
    folder = FOLDERS[task].get(name, name)
    dataset = db.load_dataset(data / folder, name=name)
    kept = output / "splits" / f"{folder}.json"
    if not kept.exists():
        parts = _split(dataset, n_jobs)
        names = {split: [sample.name for sample in part] for split, part in parts.items()}
        with atomic_write(kept) as file:
            file.write(json.dumps(names).encode())
    position = {sample.name: index for index, sample in enumerate(dataset)}
    listed = json.loads(kept.read_text())
    splits = {split: [position[each] for each in names] for split, names in listed.items()}
    return dataset.with_samples(dataset, splits)


def _split(dataset: db.Dataset, n_jobs: int) -> dict[str, db.Dataset]:
    """Its own splits; else a third to test on, which no near duplicate links to the rest."""
    if dataset.name == "roadside":  # One video, whose last third is tested on.
        frames = [int(Path(sample.name).stem.rpartition("_")[2]) for sample in dataset]
        late = np.array(frames) > np.quantile(frames, 2 / 3)
        return {"train": dataset.select(~late), "test": dataset.select(late)}
    dataset = dataset.select(lambda sample: "Faces_easy" not in sample.labels)  # crops of Faces
    dataset.split = None
    split = own_split(dataset)
    if split is None:
        specs = parse_classes([CLASSES[name] for name in TAKES_PART[dataset.name]])
        split = split_dataset(dataset, specs, duplicate_groups(list(dataset), n_jobs))
    return {"train": split.train, "test": split.test}
