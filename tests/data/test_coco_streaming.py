"""A large COCO file is streamed, and gives what a small one does."""

import json
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from pycocotools.coco import COCO

from dpmbias import InputError, Sample, load_dataset
from dpmbias.data import Annotations, _json_stream, with_shared_columns, write_dataset
from dpmbias.data._images import header
from dpmbias.data._packed_polygons import pack_polygons


@pytest.fixture(autouse=True)
def _stream_every_file(monkeypatch):
    monkeypatch.setattr(_json_stream, "_LEAST_STREAMED_BYTES", 0)


@pytest.fixture(params=["in runs", "by ijson alone"])
def never_whole(request, monkeypatch):
    monkeypatch.delattr(_json_stream, "read_json")
    if request.param == "by ijson alone":
        monkeypatch.setattr(_json_stream, "_MOST_RUN_BYTES", 0)


def document(images=3, each=200):
    """Synthetic outlines of forty vertices. An image's annotations lie scattered."""
    rng = np.random.default_rng(0)
    annotations = [
        {
            "id": 1000 + number,
            "image_id": number % images,
            "category_id": 1 + number % 2,
            "bbox": [*rng.uniform(0, 40, 2).round(2).tolist(), 30.5, 20],
            "area": 77.5,
            "segmentation": [rng.uniform(0, 80, 80).round(2).tolist()],
        }
        for number in range(images * each)
    ]
    return {
        "annotations": annotations,
        "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "bus"}],
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(images)],
    }


def load(make, content, images=3, root="set"):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    return load_dataset(make({"c.json": text}, *(f"{n}.jpg" for n in range(images)), root=root))


@pytest.mark.usefixtures("never_whole")
def test_real_annotations_are_those_of_pycocotools(data):
    path = data / "coco_json" / "annotations" / "instances_val2017.json"
    theirs, dataset = COCO(path), load_dataset(path)
    assert sum(len(sample.boxes) for sample in dataset) > 300
    for sample in dataset:
        objects, expected = sample.annotations, theirs.imgToAnns[int(sample.id)]
        assert objects.column("id").tolist() == [item["id"] for item in expected]
        for row, item in enumerate(expected):
            assert objects.labels[row] == theirs.cats[item["category_id"]]["name"]
            assert objects.crowd[row] == item["iscrowd"]
            np.testing.assert_allclose(objects.boxes[row, :2], item["bbox"][:2])
            if item["iscrowd"]:
                assert list(objects.data["mask"][row].counts) == item["segmentation"]["counts"]
            else:
                pieces = [piece.ravel().tolist() for piece in objects.data["polygons"][row]]
                assert pieces == item["segmentation"]


@pytest.mark.usefixtures("never_whole")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_annotations_may_come_first_and_in_any_order(make, encoding):
    content = document()
    for number, sample in enumerate(load(make, json.dumps(content).encode(encoding))):
        expected = content["annotations"][number::3]
        assert sample.annotations.data["id"].tolist() == [item["id"] for item in expected]
        assert sample.boxes[:, :2].tolist() == [item["bbox"][:2] for item in expected]
        assert sample.labels == tuple(["car", "bus"][item["id"] % 2] for item in expected)


@pytest.mark.usefixtures("never_whole")
def test_faults_among_many_annotations_are_each_reported_once(make):
    content = document()
    items = content["annotations"]
    items[3]["bbox"] = [1, 2, None, 4]
    items[255]["image_id"] = 99
    items[258]["category_id"] = 99
    items[300]["segmentation"] = [[1, 2, 3]]
    items[303]["bbox"] = [90, 10, 30, 10]
    items[309] = items[306]
    dataset = load(make, content)
    assert [note.count for note in dataset.load_report.notes] == [1] * 6
    objects = dataset[0].annotations
    by_id = dict(zip(objects.data["id"].tolist(), objects, strict=False))
    assert by_id.keys() == set(range(1000, 1600, 3)) - {1003, 1255, 1309}
    assert by_id[1258].ignore.tolist() == [True]
    assert by_id[1300].data["polygons"].tolist() == [None]
    assert by_id[1303].boxes.tolist() == [[90, 10, 100, 20]]


class Batches(list):
    extend = list.append


LOOKALIKES = ['"annotations": [', "}, {", '\\"}, {"', "]", "é"]
values = st.recursive(
    st.sampled_from([*LOOKALIKES, None, 7, 0.1]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["annotations", "a"]), inner),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    before=values,
    items=st.lists(st.fixed_dictionaries({"a": values}), max_size=12),
    after=values,
    indent=st.sampled_from([None, 1]),
    size=st.integers(1, 200),
)
def test_wherever_a_file_is_cut_it_gives_what_json_does(
    tmp_path_factory, before, items, after, indent, size
):
    path = tmp_path_factory.getbasetemp() / "cut.json"
    content = {"before": before, "annotations": items, "after": after}
    path.write_text(json.dumps(content, indent=indent, ensure_ascii=False), "utf-8")
    with mock.patch.multiple(_json_stream, _RUN_BYTES=size, _CHUNK_BYTES=size, read_json=None):
        rest, found = _json_stream.read_json_in_parts(str(path), "annotations", list)
    assert (rest, found) == (content | {"annotations": []}, items)


@pytest.mark.parametrize("lead", [0, 4070, 4080, 9000])
def test_runs_are_taken_wherever_the_list_opens(tmp_path, monkeypatch, lead):
    monkeypatch.setattr(_json_stream, "_RUN_BYTES", 2**16)
    items = [{"id": number} for number in range(20_000)]
    (tmp_path / "c.json").write_text(json.dumps({"a": "," * lead, "annotations": items}))
    _, batches = _json_stream.read_json_in_parts(str(tmp_path / "c.json"), "annotations", Batches)
    assert len(batches) < 8  # ijson would give a batch for every few kilobytes.
    assert [item for batch in batches for item in batch] == items


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace('"categories"', '"info": {"year": NaN}, "categories"'),
        lambda text: text.encode("utf-16"),
        lambda text: text + "\x1a",
    ],
)
def test_what_is_not_strict_json_is_read_whole_but_only_within_the_limit(make, spoil, monkeypatch):
    content = spoil(json.dumps(document()))
    assert load(make, content).classes == {"car": 300, "bus": 300}
    monkeypatch.setattr(_json_stream, "MAX_ANNOTATION_BYTES", 0)
    with pytest.raises(InputError, match=r"c\.json: is not valid JSON in UTF-8"):
        load(make, content, root="again")


def test_a_file_that_is_cut_off_is_refused(make):
    with pytest.raises(InputError, match=r"c\.json: is not valid JSON"):
        load(make, json.dumps(document())[:-1])


def test_neither_reading_nor_writing_holds_the_whole_file(make, tmp_path):
    text = json.dumps(document(images=40))
    root = make({"c.json": text}, *(f"{n}.jpg" for n in range(40)))
    write_dataset(load(make, document(each=1), root="small"), tmp_path / "warm", format="coco")
    tracemalloc.start()
    try:
        write_dataset(load_dataset(root), tmp_path / "out", format="coco")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.2 * len(text)  # As Python's lists, it would take five times its size.
    written = json.loads((tmp_path / "out" / "annotations" / "instances.json").read_text())
    outlines = {item["id"]: item["segmentation"] for item in written["annotations"]}
    assert outlines == {it["id"]: it["segmentation"] for it in json.loads(text)["annotations"]}


@pytest.mark.parametrize("odd", [7, 0.01, 655.36, -0.5, 12.345, 1 / 3, 2e6])
def test_packed_outlines_give_back_the_very_numbers(odd):
    outlines = [[[1, 2, 3, 4, 5, odd], [6, 5, 4, 3, 2, 1, 0, 9]], [[9, 8, 7, 6, 5, 4]]]
    packed = pack_polygons(outlines)
    assert [[piece.ravel().tolist() for piece in its] for its in packed] == outlines
    assert [len(its) for its in packed] == [2, 1]


@pytest.mark.parametrize(
    "odd",
    [None, [], {"counts": "x"}, [1, 2, 3, 4, 5, 6], [[1, 2, 3, 4]], [[1, 2, 3, 4, 5, 6, 7]]]
    + [[[0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, last]] for last in ("6", None, np.nan, 10**400, 1e12)],
)
def test_an_odd_outline_stays_as_it_is_among_packed_ones(odd):
    before, after = [[1, 2, 3, 4, 5, 6.5]], [[9, 8, 7, 6, 5, 4], [0, 0, 3, 0, 0, 3]]
    first, kept, last = pack_polygons([before, odd, after])
    assert kept is odd
    assert [[piece.ravel().tolist() for piece in its] for its in (first, last)] == [before, after]


def test_samples_that_share_columns_keep_their_own_rows():
    image = np.zeros((9, 9), np.uint8)
    outlined = Annotations([[1, 1, 4, 4]], "car", data={"polygons": [[np.eye(3, 2)]]})
    samples = [Sample(image, [[2, 2, 5, 5]] * 2, "bus"), Sample(image), Sample(image, outlined)]
    shared = with_shared_columns(samples)
    assert shared == samples
    assert [sample.labels for sample in shared] == [("bus", "bus"), (), ("car",)]
    assert shared[0].annotations.column("polygons").tolist() == [None, None]
    assert shared[2].annotations.data["polygons"][0][0].tolist() == np.eye(3, 2).tolist()


def test_a_plain_jpeg_header_is_read_as_pillow_reads_it(data, monkeypatch):
    paths = sorted(data.rglob("*.jpg"))[::20]
    quick = {path: its for path in paths if (its := header._plain_jpeg_header(path))}
    assert len(quick) > len(paths) / 2
    monkeypatch.setattr(header, "_plain_jpeg_header", lambda _: None)
    assert quick == {path: header.read_header(path) for path in quick}
