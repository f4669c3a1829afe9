"""Run the four studies on any datasets, and draw every figure of the paper.

    python figures/redraw.py voc/ labelme/ caltech/ --class car,car_side -o car-figures

Without datasets it uses the synthetic cars of `dpmbias demo`. The docs show a few of those:

    python figures/redraw.py --no-tune -o /tmp/synthetic --keep figures/synthetic
"""

import argparse
from pathlib import Path

from PIL import Image

import dpmbias as db
from dpmbias.data._synthetic import CLASS, synthetic_datasets
from dpmbias.plots import save_study_figures

# Fig. 8's pyramid heatmaps belong to a classifier; the other figures to a detector, given boxes.
RUNS = {
    "unseen": ("unseen", None),
    "seen": ("seen", None),
    "cross": ("cross", None),
    "name": ("name", None),
    "name-classifier": ("name", "classify"),
}
IN_THE_DOCS = {"seen-ap", "seen-weights", "unseen-detections"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw every figure of the paper.")
    parser.add_argument("datasets", nargs="*", help="folders, or a .toml file; default: synthetic")
    parser.add_argument("--class", dest="classes", action="append", help="repeat for several")
    parser.add_argument("-o", "--output", type=Path, required=True, help="one folder per study")
    parser.add_argument("--keep", type=Path, help="also copy the docs' figures here")
    parser.add_argument("--no-tune", dest="tune", action="store_false", help="keep C1, C2 and λ")
    given = parser.parse_args()
    datasets = given.datasets or synthetic_datasets()
    classes = given.classes or (None if given.datasets else CLASS)
    db.show_progress()
    try:
        for name, (kind, task) in RUNS.items():
            result = db.study(
                kind, datasets, classes, task=task, tune=given.tune, out=given.output / name
            )
            figures = save_study_figures(result, given.output / name)
            print(*figures, sep="\n")
            if given.keep:
                keep_firsts(figures, given.keep, name)
    except db.InputError as error:
        parser.error(str(error))


def keep_firsts(figures: list[Path], folder: Path, study: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for figure in reversed(figures):
        if (name := f"{study}-{figure.stem.partition('-')[0]}") in IN_THE_DOCS:
            small = Image.open(figure).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE)
            small.save(folder / f"{name}.png")


if __name__ == "__main__":
    main()
