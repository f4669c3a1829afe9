import pytest

import dpmbias as db
from dpmbias.data._synthetic import draw_scene

BOX = "<bndbox><xmin>{}</xmin><ymin>1</ymin><xmax>50</xmax><ymax>50</ymax></bndbox>"
CAR, DOG = (f"<object><name>{name}</name>{BOX.format(1)}</object>" for name in ("car", "dog"))
UNREADABLE_CAR = f"<object><name>car</name>{BOX.format('?')}</object>"


@pytest.mark.parametrize(
    ("objects", "labels"),
    [
        ([CAR, DOG + UNREADABLE_CAR, DOG], [1, 0, -1]),
        ([CAR, DOG, DOG + UNREADABLE_CAR], [1, -1, 0]),
    ],
)
def test_an_unboxed_object_is_no_negative_in_any_order_of_the_files(tmp_path, objects, labels):
    from PIL import Image

    for index, text in enumerate(objects):
        Image.fromarray(draw_scene(None, [index])[0]).save(tmp_path / f"{index}.jpg")
        (tmp_path / f"{index}.xml").write_text(f"<annotation>{text}</annotation>")
    dataset = db.load_dataset(tmp_path)
    assert dataset.presence(["car"])[:, 0].tolist() == labels
    model = db.Classifier("car", features="sift:step=16,sizes=16,words=8").fit(dataset)
    (result,) = model.evaluate(dataset)
    assert (result.positives, result.images) == (1, 2)
