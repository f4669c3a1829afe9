"""Tiny synthetic datasets. Unless a test says otherwise, images are 100x80 and hold one car."""

import io
import json
from functools import cache, partial

import pytest
from PIL import Image

from dpmbias import load_dataset


class Files:
    """The content of each kind of file, for the car at 0-based, half-open `BOX`."""

    BOX = (10.0, 20.0, 50.0, 60.0)
    YOLO = "0 0.3 0.5 0.4 0.5\n"
    KITTI = "Car 0.00 0 -1.8 10 20 50 60 1.4 1.6 3.7 2.8 1.6 9.7 -1.5\n"

    @staticmethod
    @cache
    def image(size=(100, 80), format="JPEG", orientation=None):
        exif, buffer = Image.Exif(), io.BytesIO()
        if orientation:
            exif[0x0112] = orientation
        Image.new("RGB", size, (200, 30, 30)).save(buffer, format, exif=exif)
        return buffer.getvalue()

    @staticmethod
    def voc(*boxes, label="car", size=(100, 80), name="", extra=""):
        sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>{label}</name>{extra}<bndbox>{sides.format(*box)}</bndbox></object>\n"
            for box in boxes or [(11, 21, 50, 60)]
        )
        declared = size and "<size><width>{}</width><height>{}</height></size>".format(*size)
        return f"<annotation><filename>{name}</filename>\n{declared or ''}{objects}</annotation>"

    @staticmethod
    def coco(*names, label="car", category=1, **fields):
        box = {"category_id": category, "bbox": [10, 20, 40, 40]} | fields
        document = {
            "images": [{"id": i, "file_name": name} for i, name in enumerate(names)],
            "annotations": [{"id": i, "image_id": i} | box for i in range(len(names))],
            "categories": [{"id": category, "name": label}],
        }
        return json.dumps(document, ensure_ascii=False, indent=1)

    @staticmethod
    def csv(*names, label="car"):
        rows = "".join(f"{name},{label},10,20,50,60\n" for name in names)
        return "filename,class,xmin,ymin,xmax,ymax\n" + rows

    @staticmethod
    def labelme_xml(*labels):
        polygon = "<polygon><pt><x>10</x><y>60</y></pt><pt><x>50</x><y>20</y></pt></polygon>"
        objects = "".join(f"<object><name>{label}</name>{polygon}</object>" for label in labels)
        return f"<annotation>{objects}</annotation>"

    @staticmethod
    def labelme_json(points=((10, 20), (50, 60)), label="car", shape="rectangle"):
        shapes = [{"label": label, "points": points, "shape_type": shape}]
        return json.dumps({"shapes": shapes, "imagePath": "a.jpg"}, ensure_ascii=False)

    @staticmethod
    def pascal_text(label="PASperson"):
        return (
            "# PASCAL Annotation Version 1.00\n"
            f'Bounding box for object 1 "{label}" (Xmin, Ymin) - (Xmax, Ymax)'
            " : (11, 21) - (50, 60)\n"
        )

    @classmethod
    def every_text_format(cls, label="car"):
        """By format, the annotation files of a.jpg."""
        cvat = f'<box label="{label}" xtl="10" ytl="20" xbr="50" ybr="60"/>'
        imglab = f'<box left="10" top="20" width="40" height="40"><label>{label}</label></box>'
        region = {"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": [label]}
        result = {"original_width": 100, "original_height": 80, "value": region}
        task = {"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}
        centred = {"label": label, "coordinates": {"x": 30, "y": 40, "width": 40, "height": 40}}
        row = {"file_name": "a.jpg", "objects": {"bbox": [[10, 20, 40, 40]], "category": [label]}}
        rect = {"name": "rect", "x": 10, "y": 20, "width": 40, "height": 40}
        regions = [{"shape_attributes": rect, "region_attributes": {"class": label}}]
        text = partial(json.dumps, ensure_ascii=False)
        return {
            "label-studio": {"project.json": text([task])},
            "via": {"via.json": text({"a.jpg1": {"filename": "a.jpg", "regions": regions}})},
            "createml": {"c.json": text([{"image": "a.jpg", "annotations": [centred]}])},
            "huggingface": {"metadata.jsonl": text(row) + "\n"},
            "box-list": {"_annotations.txt": "a.jpg 10,20,50,60,0\n", "_classes.txt": label},
            "voc": {"a.xml": cls.voc(label=label)},
            "labelme-xml": {"a.xml": cls.labelme_xml(label)},
            "coco": {"coco.json": cls.coco("a.jpg", label=label)},
            "cvat": {"c.xml": f'<annotations><image name="a.jpg">{cvat}</image></annotations>'},
            "imglab": {
                "d.xml": f'<dataset><images><image file="a.jpg">{imglab}</image></images></dataset>'
            },
            "labelme-json": {"a.json": cls.labelme_json(label=label)},
            "pascal-text": {"a.txt": cls.pascal_text(label)},
            "kitti": {"a.txt": cls.KITTI.replace("Car", label)},
            "yolo": {"a.txt": cls.YOLO, "data.yaml": f"names:\n  0: {label}\n"},
            "csv": {"boxes.csv": cls.csv("a.jpg", label=label)},
        }


@pytest.fixture(scope="session")
def files():
    return Files


@pytest.fixture
def make(tmp_path):
    """Write a folder from {path: content} and bare image paths, and return it."""

    def write(contents, *images, root="set"):
        for name, content in (dict.fromkeys(images, Files.image()) | contents).items():
            path = tmp_path / root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / root

    return write


@pytest.fixture
def load(make):
    """As `make`, and load the folder."""
    return lambda contents, *images, **options: load_dataset(make(contents, *images), **options)


@pytest.fixture(scope="session")
def note():
    """The dataset's one note whose kind contains these words."""

    def find(dataset, words):
        (found,) = [note for note in dataset.load_report.notes if words in note.kind]
        return found

    return find
