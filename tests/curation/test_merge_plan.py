"""What a merge promises of its images, on synthetic views whose true overlaps are known."""

import re
from collections import Counter
from itertools import combinations, pairwise
from typing import NamedTuple

import cv2
import numpy as np
import pytest

import dpmbias as db
from dpmbias.curation import _measure, _merge_plan, find_duplicates
from dpmbias.curation._merge_plan.keeping import Keeper, Verdict

LEAK = "duplicates across splits"
SPLITS = ["train", "val", "test"]
WIDTH, HEIGHT = 160, 120
BOX = [[70, 50, 90, 70]]


def ground(seed, width=WIDTH, height=HEIGHT):
    """Smooth noise with small rectangles on it."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (height // 12, width // 12, 3), np.uint8)
    image = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    for x, y, w, h in rng.integers(0, [width, height, 12, 12], (width * height // 600, 4)):
        image[y : y + h + 4, x : x + w + 4] = rng.integers(0, 256, 3)
    return image


def dataset(images, name="set", names=None, splits=None):
    names = names or [f"{number}x" for number in range(len(images))]
    samples = [db.Sample(i, BOX, ["car"], name=n) for i, n in zip(images, names, strict=True)]
    if splits is not None:
        splits = {s: [i for i, its in enumerate(splits) if its == s] for s in set(splits)}
    return db.Dataset(samples, name=name, splits=splits)


def merged_splits(datasets, out, **options):
    """Each image's split, or None. The output must pass `check`."""
    rows = db.merge(datasets, out=out, n_jobs=1, **options).manifest.records()
    assert not db.check(out, n_jobs=1).fails(LEAK)
    return [row["split"] for row in rows]


def pan(count, step, seed=0):
    strip = ground(seed, WIDTH + step * count)
    return [strip[:, step * n : step * n + WIDTH] for n in range(count)]


def fixed_camera(count):
    rng, frames = np.random.default_rng(0), [ground(0) for _ in range(count)]
    for number, frame in enumerate(frames):
        x, y = rng.integers(0, [WIDTH - 24, HEIGHT - 24])
        frame[y : y + 24, x : x + 24] = ground(100 + number, 24, 24)
    return frames


def numbered(count, prefix="frame_"):
    return [f"{prefix}{number:04}" for number in range(count)]


class View(NamedTuple):
    """An image of a scene. `affine` (3, 3) goes from its pixels to the scene's."""

    scene: int
    affine: np.ndarray
    dataset: str
    split: str | None

    def inside(self, other):
        """The share of it that the other shows."""
        if self.scene != other.scene:
            return 0
        points = np.vstack([np.mgrid[2:WIDTH:4, 2:HEIGHT:4].reshape(2, -1), np.ones(1200)])
        x, y, _ = np.linalg.solve(other.affine, self.affine) @ points
        return np.mean((x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT))

    def overlap(self, other):
        return max(self.inside(other), other.inside(self))

    def pixels(self):
        centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        affine = np.linalg.solve(centres, self.affine @ centres)[:2]
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(ground(self.scene, 420, 200), affine, (WIDTH, HEIGHT), flags=flags)


def random_views(rng, scene):
    """One to five views along a scene: some the same, some flipped, zoomed or rotated."""
    affine = np.eye(3)
    for number in range(rng.integers(1, 6)):
        if number == 0 or rng.random() < 0.75:
            turn, zoom = rng.choice([0, 0, rng.uniform(-0.3, 0.3)]), rng.choice([1, 1, 0.8])
            linear = zoom * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
            linear[:, 0] *= rng.choice([1, 1, -1])
            centre = np.array([rng.choice([110, 110, 130, 170, 230, 300]), 100])
            affine = np.eye(3)
            affine[:2] = np.column_stack([linear, centre - linear @ (WIDTH / 2, HEIGHT / 2)])
        name = str(rng.choice(["a", "b", "whole"]))
        split = None if name == "whole" else str(rng.choice(SPLITS, p=[0.6, 0.25, 0.15]))
        yield View(scene, affine, name, split)


@pytest.fixture(scope="module", params=range(4))
def world(request, tmp_path_factory):
    """Three random datasets, their views in order, and the rows of the manifest of their merge."""
    rng = np.random.default_rng(request.param)
    views = [view for scene in range(12) for view in random_views(rng, scene)]
    views += [View(20 + n, np.eye(3), "ab"[n % 2], SPLITS[n // 2]) for n in range(4)]
    views.sort(key=lambda view: view.dataset)
    datasets = []
    for name in ("a", "b", "whole"):
        its = [view for view in views if view.dataset == name]
        splits = None if name == "whole" else [view.split for view in its]
        datasets.append(dataset([view.pixels() for view in its], name, splits=splits))
    out = tmp_path_factory.mktemp("world") / "out"
    return datasets, views, db.merge(datasets, out=out, n_jobs=1).manifest.records(), out


def assert_no_leak(views, rows):
    kept = [(view, row["split"]) for view, row in zip(views, rows, strict=True) if row["split"]]
    for (one, ours), (other, theirs) in combinations(kept, 2):
        assert ours == theirs or one.overlap(other) < 0.45


def test_no_picture_is_on_two_sides(world):
    _, views, rows, out = world
    assert_no_leak(views, rows)
    assert not db.check(out, n_jobs=1).fails(LEAK)


def test_our_own_fixes_bring_no_leak_back(world, tmp_path):
    datasets, views, _, _ = world
    db.check(datasets, n_jobs=1).save_fixes(tmp_path / "fixes.csv")
    merged = db.merge(datasets, out=tmp_path / "out", fixes=tmp_path / "fixes.csv", n_jobs=1)
    assert_no_leak(views, merged.manifest.records())


def test_an_image_goes_only_for_the_image_that_its_reason_names(world):
    _, views, rows, _ = world
    by_name = {f"{r['dataset']}/{r['path']}": (v, r) for v, r in zip(views, rows, strict=True)}
    dropped = [(view, row) for view, row in by_name.values() if not row["split"]]
    assert dropped
    for view, row in dropped:
        other, its_row = by_name[re.search(r"\w+/\d+x", row["reason"])[0]]
        is_copy = view.inside(other) > 0.65 and its_row["split"]
        assert is_copy or (view.overlap(other) > 0.2 and its_row["split"] in ("val", "test"))


def test_held_out_images_stay_as_they_were_made(world):
    _, views, rows, _ = world
    assert {"train", "val"} <= {row["split"] for row in rows}
    kept = [(view, row["split"]) for view, row in zip(views, rows, strict=True) if row["split"]]
    for view, row in zip(views, rows, strict=True):
        if view.split in ("val", "test") and row["split"] not in (view.split, "test"):
            # Its very pixels stay, or an image that was held out itself shows it.
            assert not row["split"]
            assert any(
                SPLITS.index(split) >= SPLITS.index(view.split)
                and view.overlap(other) > 0.2
                and any(
                    v.scene == other.scene and (v.affine == other.affine).all() and v.split == split
                    for v in views
                )
                for other, split in kept
            )


def test_a_kept_image_knows_its_dropped_copies_to_within_a_pixel(world):
    datasets, views, _, _ = world
    samples = [sample for each in datasets for sample in each]
    entries = [_merge_plan.Entry(sample, [0]) for sample in samples]
    options = {"prefer": [], "group": np.arange(len(views)), "split": None, "seed": 0}
    _merge_plan.settle(entries, datasets, find_duplicates(samples, n_jobs=1), **options)
    view_of = dict(zip(entries, views, strict=True))
    copies = [(entry, *copy) for entry in entries for copy in entry.copies]
    assert copies
    corners = np.array([[0, 0, 1], [WIDTH, 0, 1], [0, HEIGHT, 1], [WIDTH, HEIGHT, 1]]).T
    for entry, copy, mapping in copies:
        assert entry.is_kept
        assert not copy.is_kept
        truth = np.linalg.solve(view_of[entry].affine, view_of[copy].affine)
        np.testing.assert_allclose(mapping @ corners, truth @ corners, atol=1)


@pytest.mark.parametrize(
    ("verdicts", "message"),
    [({}, "are on two sides"), ({0: Verdict(2, "copy"), 1: Verdict(2, "repeat")}, "is no copy")],
)
def test_a_faulty_plan_is_never_written(monkeypatch, tmp_path, verdicts, message):
    monkeypatch.setattr(Keeper, "verdicts", lambda *_: dict(verdicts))
    leaky = dataset([ground(0)[:, ::-1], ground(1), ground(0)], splits=["train", "train", "val"])
    with pytest.raises(RuntimeError, match=message):
        db.merge(leaky, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_merge_searches_once(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(
        _measure, "find_duplicates", lambda s, **_: calls.append(len(s)) or find_duplicates(s)
    )
    db.merge(dataset([ground(n % 5) for n in range(7)]), out=tmp_path / "out")
    assert calls == [7]


def test_a_held_out_original_is_not_replaced_by_a_preferred_or_larger_copy(tmp_path):
    clean = dataset([ground(n) for n in range(4)], "clean", splits=["test", "test", "val", "train"])
    turn = cv2.getRotationMatrix2D((80, 60), 8, 1)
    edited = [cv2.warpAffine(ground(0), turn, (WIDTH, HEIGHT)), ground(1) // 2, ground(9)]
    robo = dataset([cv2.resize(image, (320, 240)) for image in edited], "robo")
    splits = merged_splits([clean, robo], tmp_path / "out", prefer="robo")
    assert splits == ["test", "test", "val", "train", None, None, "train"]


def test_where_own_splits_cut_a_pan_only_the_frames_that_touch_go(tmp_path):
    clip = dataset(pan(40, 16), splits=["train"] * 30 + ["val"] * 10)
    assert db.check(clip).fails(LEAK)
    splits = merged_splits(clip, tmp_path / "out")
    # Frame 22 has a fifth of its pixels in frame 30, and frame 24 has two fifths.
    assert splits[:23] == ["train"] * 23
    assert splits[24:] == [None] * 6 + ["val"] * 10


def test_a_fixed_cameras_frames_leak_only_into_their_neighbours(tmp_path, of_kind):
    splits = ["val" if number % 8 == 4 else "train" for number in range(24)]
    clip = dataset(fixed_camera(24), names=numbered(24), splits=splits)
    result = db.check(clip)
    assert "3 neighbouring frames of a video" in of_kind(result, LEAK)[0].text
    assert [row["way"] for row in result.tables["leaks"].records()] == ["frame"] * 3
    merged = merged_splits(clip, tmp_path / "out")
    assert [n for n, split in enumerate(merged) if split is None] == [3, 5, 11, 13, 19, 21]


@pytest.mark.parametrize("kind", ["pan", "fixed camera", "shuffled pan"])
def test_one_long_clip_is_cut_into_runs_with_a_gap(tmp_path, kind):
    frames = fixed_camera(40) if kind == "fixed camera" else pan(40, 60)
    order = np.random.default_rng(0).permutation(40) if "shuffled" in kind else np.arange(40)
    clip = dataset([frames[number] for number in order], names=numbered(40))
    splits = np.array(merged_splits(clip, tmp_path / "out", split="60:20:20"))[np.argsort(order)]
    changes = [pair for pair in pairwise(splits) if pair[0] != pair[1]]
    assert len(changes) <= 6
    assert all(None in pair for pair in changes)
    counts = Counter(splits)
    assert (counts["train"] >= 18, counts["val"] >= 6, counts["test"]) == (True, True, 8)


@pytest.mark.parametrize("numbering", ["by clip", "throughout"])
def test_several_clips_stay_whole(tmp_path, numbering):
    frames = [frame for seed in range(5) for frame in pan(6, 90, seed)]
    names = [name for clip in "abcde" for name in numbered(6, clip)]
    clips = dataset(frames, names=names if numbering == "by clip" else numbered(30))
    splits = np.reshape(merged_splits(clips, tmp_path / "out"), (5, 6))
    assert (splits == splits[:, :1]).all()
    assert sorted(splits[:, 0]) == ["train"] * 4 + ["val"]


def test_a_slow_object_stays_wherever_it_went(tmp_path):
    frames, boxes = [ground(0) for _ in range(60)], []
    for number, frame in enumerate(frames):
        x = 10 + number // 2
        frame[20:36, x : x + 16] = 255
        boxes.append([[x, 20, x + 16, 36]])
    splits = merged_splits(db.Dataset.from_arrays(frames, boxes, "car"), tmp_path / "out")
    boxes = np.array(boxes)[:, 0]
    kept = boxes[[split is not None for split in splits]]
    assert len(kept) <= 30
    assert db.metrics.iou(boxes, kept).max(axis=1).min() >= 0.5


def test_named_groups_stay_together_and_the_shares_are_as_given(cli, tmp_path):
    names = [f"scan{number}-patient{number % 10}" for number in range(30)]
    scans = dataset([ground(number) for number in range(30)], names=names)
    db.data.write_dataset(scans, tmp_path / "scans", format="coco")
    options = "--group", r"patient(\d+)", "--split", "60:30:10", "-o", tmp_path / "out"
    cli("merge", tmp_path / "scans", "--to", "yolo", *options)
    merged = db.load_dataset(tmp_path / "out")
    patients = [Counter(s.path.stem[-1] for s in merged.select(split)) for split in SPLITS]
    assert [list(its.values()) for its in patients] == [[3] * 6, [3] * 3, [3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "80"}, "shares such as"),
        ({"split": "80:x"}, "shares such as"),
        ({"split": "90:-5:15"}, "shares such as"),
        ({"split": "nan:1"}, "shares such as"),
        ({"split": (0.8, 0, 0.2)}, "both train and val"),
        ({"group": "("}, "not a regular expression"),
        ({"group": "patient"}, "matches no image"),
    ],
)
def test_bad_shares_and_groups_are_refused(tmp_path, options, message):
    with pytest.raises(db.InputError, match=message):
        db.merge(dataset([ground(0)]), out=tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": range(10), "test": range(10, 12)}, [8, 2, 2]),
        ({"train": range(10), "val": range(10, 12), "test": range(10, 12)}, [8, 2, 2]),
        ({"train": range(10), "val": range(10), "test": range(10, 12)}, [8, 2, 2]),
        ({"train": range(12), "val": range(12)}, [10, 2, 0]),
    ],
    ids=["no val", "val is test", "val is train", "val is everything"],
)
def test_val_is_neither_train_nor_test(tmp_path, lists, expected):
    listed = db.Dataset(dataset([ground(n) for n in range(12)]), name="set", splits=lists)
    splits = merged_splits(listed, tmp_path / "out")
    assert [splits.count(split) for split in SPLITS] == expected
    assert splits[10:].count("test") == expected[2]


def test_every_class_is_dealt_in_its_shares_and_the_rarest_is_trained_on(tmp_path):
    labels = ["car"] * 20 + ["bus"] * 9 + ["tram"]
    images, named = [ground(number) for number in range(30)], [[label] for label in labels]
    splits = merged_splits(db.Dataset.from_arrays(images, [BOX] * 30, named), tmp_path / "out")
    in_val = Counter(label for label, split in zip(labels, splits, strict=True) if split == "val")
    assert in_val == {"car": 4, "bus": 2}
