"""A training list, a test list and a label that the user gives."""

import json

import numpy as np
import pytest
from PIL import Image

from dpmbias import InputError, load_dataset
from dpmbias._command_line import dataset_arguments
from dpmbias.data import read_config


@pytest.fixture
def street(tmp_path):
    """Six frames whose boxes have no label, and two lists."""
    folder = tmp_path / "street"
    folder.mkdir()
    for number in range(6):
        Image.fromarray(np.full((20, 20), number, np.uint8)).save(folder / f"f{number}.png")
    rows = "".join(f"f{number}.png,1,1,9,9\n" for number in range(6))
    (folder / "boxes.csv").write_text("image,xmin,ymin,xmax,ymax\n" + rows)
    (tmp_path / "early.txt").write_text("f0\nf1\nf2\n")
    (tmp_path / "late.txt").write_text("f4.png\nf5.png\n")
    return folder


def parts(dataset):
    return ["".join(s.name[1] for s in d) for d in (dataset.for_training(), dataset.for_testing())]


def test_lists_become_the_splits_and_one_left_out_is_the_rest(street):
    early, late = street.parent / "early.txt", street.parent / "late.txt"
    assert parts(load_dataset(street, train=early, test=late)) == ["012", "45"]
    assert parts(load_dataset(street, train=early)) == ["012", "345"]
    assert parts(load_dataset(street, test="f[45]*")) == ["0123", "45"]
    assert parts(load_dataset(street, test=late, split="test")) == ["45", "45"]
    assert parts(load_dataset(street, test=late, split="f[2-5]*")) == ["23", "45"]
    (street / "train.txt").write_text("f0\nf1\nf2\n")
    (street / "test.txt").write_text("f3\nf4\nf5\n")
    assert parts(load_dataset(street, test="f2*")) == ["01", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "f[0-3]*", "test": "f[3-5]*"}, "1 image.* both .* f3.png"),
        ({"test": "all"}, "leaves no image to train on"),
        ({"train": "gone.txt"}, "no split, no list file"),
        ({"label": 3}, "label must be text"),
        ({"label": " "}, "label is empty"),
    ],
)
def test_bad_lists_and_labels_are_refused(street, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(street, **options)


def test_a_label_goes_to_just_the_boxes_without_one(street):
    cars = load_dataset(street, label="car")
    assert cars.presence(["car", "person"]).tolist() == [[1, 0]] * 6
    text = "image,xmin,ymin,xmax,ymax,label\nf0.png,1,1,9,9,person\nf0.png,2,2,8,8,\n"
    (street / "boxes.csv").write_text(text)
    assert load_dataset(street, label="car", strict=True).classes == {"person": 1, "car": 1}


def test_the_toml_file_and_the_command_line_say_the_same(street, cli):
    listing = street.parent / "data.toml"
    listing.write_text('[datasets.own]\npath = "street"\ntest = "late.txt"\nlabel = "car"\n')
    arguments = dataset_arguments(read_config(listing).load())
    flags = ["--test-list", f"street={street.parent / 'late.txt'}", "--label", "street=car"]
    for given in ([listing], arguments, [street, *flags]):
        (found,) = json.loads(cli("inspect", *given, "--json").stdout)["datasets"]
        assert (found["splits"], found["classes"]) == ({"train": 4, "test": 2}, {"car": 6})
    assert "van" in cli("inspect", listing, "--label", "own=van").stdout
    assert "no dataset is named 'x'" in cli("inspect", street, "--label", "x=car", code=2).stderr
    assert "NAME=VALUE" in cli("inspect", street, "--label", "car", code=2).stderr
