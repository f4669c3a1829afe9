"""A student that is not ours: YOLO11n from scratch, on a CPU, offline and with analytics off."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import dpmbias as db
from dpmbias.data import Detections

IMAGE_SIDE = 160  # pixels
EPOCHS = 40
BATCH = 16

# Its settings go to a folder of their own, so that the user's stay as they are.
_settings = tempfile.TemporaryDirectory()
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=_settings.name)


def trained_detections(folder: Path, test: db.Dataset, seed: int) -> list[Detections]:
    """Train on a merged folder's training split, and run the last epoch's weights on `test`."""
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    shared = {"imgsz": IMAGE_SIDE, "device": "cpu", "verbose": False}
    with mock.patch("ultralytics.data.utils.check_font"):  # It would download one.
        model = YOLO("yolo11n.yaml")
        model.train(
            data=str(folder / "data.yaml"),
            project=str(folder / "runs"),
            epochs=EPOCHS,
            batch=BATCH,
            nbs=BATCH,
            seed=seed,
            pretrained=False,
            cache=True,
            amp=False,
            val=False,
            plots=False,
            **shared,
        )
    last = YOLO(model.trainer.last)
    found = []
    for sample in test:
        boxes = last.predict(str(sample.path), conf=0.001, **shared)[0].boxes.numpy()
        labels = [last.names[int(number)] for number in boxes.cls]
        found.append(Detections(boxes.xyxy, boxes.conf, labels=labels))
    return found
