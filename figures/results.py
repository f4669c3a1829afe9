"""The studies behind docs/results.md, and their mean over classes.

    python figures/results.py DATA -o results

DATA holds the datasets named below. The run resumes if it is stopped.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import dpmbias as db
from dpmbias.plots import save_figure
from dpmbias.plots._studies.charts import plot_gains
from dpmbias.studies._kinds.grids import MEAN
from dpmbias.studies._kinds.unseen import unseen_tables

STUDIES = {
    "car,car_side": ["voc2007", "openimages", "caltech101", "roadside"],
    "person,faces": ["voc2007", "pennfudan", "coco_yolo", "caltech101"],
    "chair": ["voc2007", "caltech101", "coco_yolo"],
}
OFFICE = ["amazon", "caltech", "dslr", "webcam"]
SETTINGS = {"detect": {}, "classify": {"features": "sift:step=8"}}


def over_classes(data: Path, output: Path, task: str) -> None:
    """Each class has its own datasets, so their studies are run apart and then joined."""
    outcomes = {}
    for words, names in STUDIES.items():
        out = output / f"{task}-{words.partition(',')[0]}"
        datasets = [data / name for name in names]
        outcomes |= db.study(
            "unseen", datasets, words, task=task, out=out, **SETTINGS[task]
        ).outcomes
    tables = unseen_tables(outcomes, "all-point")
    print(f"## {task}", *(table.to_markdown() for table in tables.values()), sep="\n\n")
    gain = tables["gain"]
    rows = [row for row in gain.rows if row[0] != MEAN or row[1] == MEAN]
    figure = plot_gains(replace(gain, rows=rows), pooled="tuned")
    save_figure(figure, output / f"gains-{task}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the studies of docs/results.md.")
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args()
    for task in SETTINGS:
        over_classes(given.data, given.output, task)
    domains = [given.data / "office_caltech" / name for name in OFFICE]
    office = db.study("unseen", domains, out=given.output / "office", **SETTINGS["classify"])
    print(office.to_markdown())


if __name__ == "__main__":
    main()
