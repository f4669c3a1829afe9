"""Store what later releases must open. Run it with a release installed, in a new folder here.

    mkdir tests/release/NAME && cd tests/release/NAME && python ../store.py

`datasets/` is synthetic. "marked" holds two of "tilted"'s pictures with spoilt labels, and a
flipped copy of its own. A release stores only the kinds of file that it has. First put a
`datasets.toml` in the folder, with every key that the release reads.
"""

import json
import shutil
from pathlib import Path

import dpmbias as db
from dpmbias.data import read_config

FOLDERS = ["../datasets/tilted", "../datasets/marked"]
IMAGE = "../datasets/marked/images/test/test0.jpg"
QUICK = {"rounds": 2, "components": 1, "template_area": 1600, "n_jobs": 1}
OWN_FIXES = """\
add,marked,images/train/unboxed.jpg,by hand,,,car,121,16,221,66,,,,,,1
change,marked,images/train/misnamed.jpg,by hand,,0.9,car,20,95,130,150,cabin,21,97,132,153,1
remove,marked,images/train/train1.jpg,by hand,,,,,,,,cabin,64,9,137,47,1
"""


def write_json(path, document):
    Path(path).write_text(json.dumps(document, default=lambda array: array.tolist()) + "\n")


def store_model(name, model):
    """The model's file, and beside it what the release read from that file."""
    model.fit(FOLDERS).save(f"models/{name}.npz")
    model = db.load_model(f"models/{name}.npz")
    predictions = {}
    for weights in model.weights_.names:
        options = {"threshold": -2} if model.task == "detect" else {}
        found = model.predict(IMAGE, weights=weights, **options)
        columns = ("boxes", "scores", "labels", "probabilities", "parts", "classes")
        predictions[weights] = {c: getattr(found, c)[:3] for c in columns if hasattr(found, c)}
    record = {
        "settings": model.get_params(),
        "classes": model.classes_,
        "threshold": getattr(model, "threshold_", None),
        "predictions": predictions,
    }
    write_json(f"models/{name}.json", record)


def read_toml(path):
    """What a file of datasets stands for."""
    config = read_config(path)
    datasets = [
        {
            "name": dataset.name,
            "background": dataset.background,
            "exhaustive": dataset.exhaustive,
            "train": [sample.name for sample in dataset.for_training()],
            "test": [sample.name for sample in dataset.for_testing()],
            "labels": [list(sample.labels) for sample in dataset],
        }
        for dataset in config.load()
    ]
    return {"classes": config.classes, "datasets": datasets}


def store_curation():
    checked = db.check(FOLDERS, n_jobs=1)
    write_json("check.json", checked.to_dict())
    checked.save_fixes("fixes.csv")
    with open("fixes.csv", "a", newline="\r\n") as file:
        file.write(OWN_FIXES)
    db.merge(FOLDERS[1:], out="merged", to="coco", fixes="fixes.csv")
    manifest = Path("merged/manifest.csv").read_bytes()  # Its paths are this machine's.
    Path("manifest.csv").write_bytes(manifest.replace(bytes(Path.cwd().parent), b".."))
    fixed = db.load_dataset("merged")
    write_json("fixed.json", [[sample.labels, sample.boxes] for sample in fixed])
    shutil.rmtree("merged")


if __name__ == "__main__":
    store_model("roots", db.Detector("car", **QUICK | {"components": 2}))
    store_model("classifier", db.Classifier("car", features="sift:step=16,words=8,levels=2"))
    if "parts" in db.Detector("car").get_params():
        store_model("parts", db.Detector("car", parts=2, **QUICK))
        store_model("classes", db.Detector(["car", "cabin"], **QUICK))
    write_json("datasets.json", read_toml("datasets.toml"))
    if hasattr(db, "merge"):
        store_curation()
    db.study("cross", FOLDERS, "car", out="study", **QUICK)
    db.audit(FOLDERS, "car", out="audit.html", n_jobs=1)
    Path("audit.html").unlink()
