"""`check` on synthetic pictures with planted faults."""

import json
import shlex

import numpy as np
import pytest

import dpmbias as db
from dpmbias.data import write_dataset


def levels(result):
    return {f.kind: f.level for f in reversed(result.findings) if f.level != "fine"}


def test_clean_datasets_pass(dataset_of):
    result = db.check([dataset_of("a", range(5)), dataset_of("b", range(5, 9))])
    assert not result.fails("note")
    assert result.to_dict()["images"] == 9


def test_one_picture_is_reported_in_a_split_across_splits_and_across_datasets(dataset_of, of_kind):
    first = dataset_of("a", [0, 0, 1, 2, 0, 3], splits={"train": range(4), "val": [4, 5]})
    result = db.check([first, dataset_of("b", [0, 4, 5])])
    kinds = "duplicates", "duplicates across splits", "duplicates across datasets"
    assert [[(f.value, f.datasets) for f in of_kind(result, kind)] for kind in kinds] == [
        [(1, ("a",))],
        [(1, ("a",))],
        [(1, ("a", "b"))],
    ]


@pytest.mark.parametrize(
    ("numbers", "val"),
    [([0, 1, 2, 3, 0, 1], [4, 5]), ([0, 1, 2, 3], [0, 1])],
    ids=["files", "lists"],
)
def test_a_validation_split_copied_from_training_comes_first(dataset_of, numbers, val):
    copied = dataset_of("a", numbers, splits={"train": range(4), "val": val})
    result = db.check([copied, dataset_of("b", [0, 7, 8, 9, 10])])
    assert result.findings[0].text.startswith("The val split of a is wholly copied from train.")


def test_labels_are_compared_through_a_flip_a_crop_and_another_size(picture, grid, dataset_of):
    whole = dataset_of("whole", range(6), ["car"] * 12)
    # The crop keeps the left three columns of boxes. One more is dropped, and one renamed.
    kept = grid[[0, 1, 2, 4, 5, 6, 8, 9]]
    boxes = 2 * np.column_stack([114 - kept[:, 2], kept[:, 1], 114 - kept[:, 0], kept[:, 3]])
    images = [picture(n)[:, 113::-1].repeat(2, axis=0).repeat(2, axis=1) for n in range(6)]
    part = db.Dataset.from_arrays(images, [boxes] * 6, [["bus"] + ["car"] * 7] * 6, name="part")
    result = db.check([whole, part])
    row = next(r for r in result.tables["shared-labels"].records() if r["class"] == "car")
    assert list(row.values())[3:9] == [6, 54, 42, 6, 0, 6]
    assert abs(row["first larger by"]) < 0.02
    assert (
        levels(result).items() >= {"missing labels": "warning", "wrong classes": "warning"}.items()
    )
    proposed = [fix.new.box for fix in result._fixes if fix.dataset == "part"]
    np.testing.assert_allclose(
        proposed, [[2 * (114 - 101), 144, 2 * (114 - 77), 184]] * 6, atol=1.5
    )


def test_looser_boxes_are_measured(picture, grid, dataset_of, of_kind):
    boxes = grid[[5, 6]] + [-3, -2.5, 3, 2.5]
    loose = db.Dataset.from_arrays(map(picture, range(5)), [boxes] * 5, "car", name="loose")
    (finding,) = of_kind(db.check([dataset_of("a", range(5), ["car"] * 7), loose]), "loose boxes")
    assert (finding.datasets, finding.value) == (("loose", "a"), pytest.approx(0.25))


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (["diningtable"], ["Dining Table"], ["diningtable,Dining Table"]),
        (["motorbike", "cat"], ["motorcycles", "cats"], ["cat,cats", "motorbike,motorcycles"]),
        (["car"], ["car_side"], ["car,car_side"]),
        (["pedestrian"], ["pedestrain"], ["pedestrian,pedestrain"]),
        (["Car"], ["car"], []),
        (["cat", "car", "limit 30", "class1"], ["cart", "bat", "limit 50", "class2"], []),
        (["glass", "glasses", "person", "people"], ["glass", "person"], []),
    ],
)
def test_names_of_one_class_are_told_by_their_words(dataset_of, of_kind, ours, theirs, options):
    result = db.check([dataset_of("a", [0], ours), dataset_of("b", [1], theirs)])
    printed = [shlex.split(f.text.partition(" with ")[2]) for f in of_kind(result, "class names")]
    assert [word for its in printed for word in its[1::2]] == options


def test_names_of_one_class_are_told_by_their_boxes(dataset_of, of_kind):
    datasets = [
        dataset_of("a", range(4), ["Platelets", "RBC"]),
        dataset_of("b", range(4), ["PC", "rbc"]),
    ]
    result = db.check(datasets)
    assert of_kind(result, "class names")[0].text.endswith("--class Platelets,PC")
    assert levels(result).keys() == {"duplicates across datasets", "class names"}
    assert not of_kind(db.check(datasets, "Platelets,PC"), "class names")


def test_a_class_that_one_dataset_never_labels_is_named(dataset_of, of_kind):
    datasets = [dataset_of("a", [0], ["car", "dog"]), dataset_of("b", [1], ["car"])]
    (finding,) = of_kind(db.check(datasets), "classes")
    assert (finding.level, finding.datasets) == ("warning", ("b",))
    assert "no “dog” in b" in finding.text
    assert not db.check(datasets, "car").fails("warning")
    datasets[1].background = True
    assert not db.check(datasets).fails("warning")


@pytest.fixture(scope="module")
def leaky(dataset_of, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaky") / "leaky"
    dataset = dataset_of("leaky", [0, 1, 0], splits={"train": [0, 1], "val": [2]})
    write_dataset(dataset, folder, format="yolo")
    return folder


@pytest.mark.parametrize(
    ("condition", "code"),
    [("warning", 1), ("note", 1), ("duplicates-across-splits", 1), ("duplicates", 0), ("leak", 2)],
)
def test_the_exit_code_can_gate_a_job(cli, leaky, condition, code):
    cli("check", leaky, "--fail-on", condition, code=code)


def test_the_json_is_the_same_on_any_threads(cli, leaky):
    one, two = (cli("check", leaky, "--json", "-j", jobs).stdout for jobs in (1, 2))
    assert one == two
    assert json.loads(one).items() >= {"format_version": 1, "kind": "check"}.items()


def test_fixes_replace_no_other_file(cli, leaky):
    before = (leaky / "data.yaml").read_bytes()
    assert "is not replaced" in cli("check", leaky, "--fixes", leaky / "data.yaml", code=2).stderr
    assert (leaky / "data.yaml").read_bytes() == before
