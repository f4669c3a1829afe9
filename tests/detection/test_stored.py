import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import dpmbias as db

RELEASED = Path(__file__).with_name("synthetic-format-1.npz")
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def frame():
    image = np.full((96, 128), 20, np.uint8)
    image[21:67, 41:87] = 220
    image[36:52, 56:72] = 30
    return image


def rewritten(path, change=None, **arrays):
    """The released file, with its header changed and some arrays replaced."""
    with np.load(RELEASED, allow_pickle=False) as file:
        members = dict(file)
    header = json.loads(members["header"].tobytes())
    if change:
        change(header)
    members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **{**members, **arrays})
    return path


def opens_or_is_refused(path):
    try:
        model = db.load_model(path)
    except db.InputError as error:
        assert path.name in str(error)  # noqa: PT017
    else:
        assert model.predict(frame()).boxes.shape[1] == 4


def test_a_loaded_model_is_the_same_model(model, drawn, tmp_path):
    model.save(tmp_path / "new folder" / "car.model")
    loaded = db.load_model(tmp_path / "new folder" / "car.model")
    assert loaded.get_params() == model.get_params()
    assert loaded.datasets_ == ["tilted", "marked", "fenced"]
    assert loaded.unreachable_ == model.unreachable_
    for name in model.weights_.names:
        a, b = (m.predict(drawn[0][0].read(), weights=name, threshold=-2) for m in (model, loaded))
        np.testing.assert_array_equal(a.boxes, b.boxes)
        np.testing.assert_array_equal(a.scores, b.scores)
    loaded.save(tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == (tmp_path / "new folder/car.model").read_bytes()


def test_a_format_1_file_opens_whole():
    model = db.load_model(RELEASED)
    assert (model.classes_, model.datasets_) == (["ring"], ["bright", "dim"])
    assert (model.cell_size, model.template_area, model.rounds) == (8, 1600, 3)
    for weights, score in {"world": 0.4648, "dim": 1.1053}.items():
        found = model.predict(frame(), weights=weights)
        np.testing.assert_allclose(found.boxes[0], [40, 20, 88, 68], atol=5)
        assert found.scores[0] == pytest.approx(score, abs=1e-3)


def test_a_failed_save_loses_nothing(model, tmp_path, monkeypatch):
    path = tmp_path / "car.npz"
    path.write_bytes(b"the older model")

    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(db.InputError, match="No space"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"the older model"]


def test_foreign_and_damaged_files_say_why(tmp_path):
    np.savez(tmp_path / "foreign.npz", weights=np.ones(3))
    (tmp_path / "text.npz").write_text("hello")
    (tmp_path / "cut.npz").write_bytes(RELEASED.read_bytes()[:-100])
    rewritten(tmp_path / "later.npz", lambda header: header.update(format_version=4))
    rewritten(tmp_path / "short.npz", world=np.ones(3))
    rewritten(tmp_path / "pickled.npz", world=np.array([{}]))
    rewritten(tmp_path / "twins.npz", lambda header: header.update(datasets=["a", "a"]))
    reasons = {
        "foreign": "not a dpmbias model",
        "text": "not a dpmbias model",
        "cut": "damaged",
        "later": "upgrade",
        "short": "shape",
        "pickled": "not numbers",
        "twins": "distinct",
        "missing": "No such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(db.InputError, match=rf"{name}\.npz: .*{reason}"):
            db.load_model(tmp_path / f"{name}.npz")


def test_declared_sizes_are_not_trusted(tmp_path, monkeypatch):
    member = io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(member, declared)
    with zipfile.ZipFile(rewritten(tmp_path / "huge.npz"), "a") as archive:
        archive.writestr("extra.npy", member.getvalue())
    with pytest.raises(db.InputError, match="not its size"):
        db.load_model(tmp_path / "huge.npz")
    monkeypatch.setattr("dpmbias._modelfile.MAX_BYTES", 1000)
    with pytest.raises(db.InputError, match="past the limit"):
        db.load_model(RELEASED)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(-700, 700), st.integers(0, 255)), min_size=1, max_size=4))
def test_any_changed_bytes_open_or_are_refused(tmp_path, changes):
    content = bytearray(RELEASED.read_bytes())
    for position, value in changes:
        content[position] = value
    (tmp_path / "changed.npz").write_bytes(content)
    opens_or_is_refused(tmp_path / "changed.npz")


@settings(max_examples=150)
@given(st.integers(0, 50), junk)
def test_any_header_opens_or_is_refused(tmp_path, which, value):
    def change(header):
        fields = [(part, key) for part in (header, header["settings"]) for key in part]
        part, key = fields[which % len(fields)]
        part[key] = value

    opens_or_is_refused(rewritten(tmp_path / "changed.npz", change))
