"""Seeded properties: any input gives a sound dataset, or our own error."""

import io
import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.io import savemat

from dpmbias import InputError, load_dataset
from dpmbias.data import summarise
from dpmbias.data._formats import FORMATS
from dpmbias.data._reading.toml import read_config

TOKENS = [
    "",
    "-1",
    "0",
    "1e308",
    "-1e308",
    "nan",
    "9" * 5000,
    "null",
    "[]",
    "{}",
    "true",
    '""',
    "²",
]
TOKENS += [*"<>\"',;:&*/\\\n\t\0 ", "..", "\\ud800", "\\u0000", "é", "1,5", "a.jpg", "&#0;"]
TEXT_EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from(TOKENS)), min_size=1, max_size=3
)
BYTE_EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 8), st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)
TEXT_FORMATS = [name for name, form in FORMATS.items() if form.suffixes not in [(), (".mat",)]]


def with_tokens(text, edits):
    tokens = re.findall(r"[\w.]+|\W", text)
    for position, token in edits:
        tokens[position % len(tokens)] = token
    return "".join(tokens)


def with_bytes(content, edits):
    for position, length, new in edits:
        start = position % (len(content) + 1)
        content = content[:start] + new + content[start + (length or len(new)) :]
    return content


def check(path, form=None):
    for options in ({}, {"format": form, "strict": True}):
        with suppress(InputError):
            dataset = load_dataset(path, **options)
            json.dumps(summarise(dataset), ensure_ascii=False).encode()
            for sample in dataset:
                assert (sample.boxes[:, :2] >= 0).all()
                assert (sample.boxes[:, 2:] <= sample.size).all()
                assert sample.read().shape[1::-1] == sample.size


@pytest.mark.parametrize("form", TEXT_FORMATS)
@given(edits=TEXT_EDITS, damage=st.just([]) | BYTE_EDITS, which=st.integers(0, 1))
def test_text_formats(make, files, form, edits, damage, which):
    contents = files.every_text_format()[form]
    name = list(contents)[which % len(contents)]
    contents[name] = with_bytes(with_tokens(contents[name], edits).encode(), damage)
    check(make(contents, "a.jpg"), form)


def containers(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from containers(value[key])


@pytest.mark.parametrize(
    "form", ["coco", "labelme-json", "label-studio", "createml", "huggingface"]
)
@given(position=st.integers(0, 99), value=JSON_VALUES)
def test_json_with_any_value_anywhere(make, files, form, position, value):
    ((name, text),) = files.every_text_format()[form].items()
    document = json.loads(text)
    places = list(containers(document))
    container, key = places[position % len(places)]
    container[key] = value
    check(make({name: json.dumps(document)}, "a.jpg"), form)


@pytest.mark.parametrize("form", ["caltech101", "sun09"])
@given(edits=BYTE_EDITS, compressed=st.booleans())
def test_matlab_files(make, form, edits, compressed):
    car = {"name": "car", "polygon": {"x": np.array([2, 9]), "y": np.array([2, 9])}}
    name, variables = {
        "caltech101": ("annotation_0001.mat", {"box_coord": [2, 9, 2, 9]}),
        "sun09": ("d.mat", {"D": {"annotation": {"filename": "image_0001.jpg", "object": car}}}),
    }[form]
    buffer = io.BytesIO()
    savemat(buffer, variables, do_compression=compressed)
    header, body = buffer.getvalue()[:128], buffer.getvalue()[128:]
    check(make({f"car/{name}": header + with_bytes(body, edits)}, "car/image_0001.jpg"), form)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@settings(max_examples=30)
@given(edits=BYTE_EDITS)
def test_images_in_class_folders(make, files, format, edits):
    check(make({"car/a.jpg": with_bytes(files.image((9, 6), format, 6), edits)}), "folders")


@given(edits=TEXT_EDITS)
def test_toml(make, files, edits):
    text = 'classes = ["car"]\n[datasets.a]\npath = "cars"\nsplit = "a*"\nexif = "auto"\n'
    root = make({"d.toml": with_tokens(text, edits), "cars/a.xml": files.voc()}, "cars/a.jpg")
    with suppress(InputError):
        config = read_config(root / "d.toml")
        # An edit may name any folder on this machine; only the one made here is read.
        if all(table["path"] == str(root / "cars") for table in config.datasets.values()):
            assert [len(dataset) for dataset in config.load()] == [1]
