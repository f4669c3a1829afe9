"""What decisions do to the file, whatever else happens to it."""

import csv
import errno
import os
import uuid
from pathlib import Path

import pytest

import dpmbias as db
from dpmbias.curation import read_fixes
from dpmbias.review import FixesStore, Review

VIEW = {"filters": {}, "state": "", "order": "confident"}


def opened(dataset, path="fixes.csv"):
    return Review(FixesStore(path), [dataset])


def card(review, row):
    return review.state(VIEW, [row])["cards"][0]


def change(review, kind, **fields):
    name = uuid.uuid4().hex
    review.change([{"id": name, "type": kind, **fields}], VIEW, [])
    return name


def decide(review, row, state):
    return change(review, "decide", cards=[card(review, row)], state=state)


def shown(review, **view):
    return [card["id"] for card in review.page(VIEW | view, -1, 100)["cards"]]


def test_filters_and_orders(street):
    review = opened(street)
    assert shown(review) == [*range(25, 30), *range(25), 30, 31]
    assert shown(review, order="doubtful") == [*range(29, 24, -1), 30, *range(24, -1, -1), 31]
    assert shown(review, order="image")[5:12] == [0, 1, 2, 3, 4, 30, 5]
    assert shown(review, order="narrow")[5] == 30
    assert sorted(shown(review, order="random")) == list(range(32)) != shown(review, order="random")
    assert shown(review, filters={"split": "val", "dataset": "street"}) == list(range(25, 30))
    assert shown(review, filters={"kind": "copy"}) == [31]
    edit = change(review, "edit", card=card(review, 3), name="bus")
    assert shown(review, filters={"class": "bus"}) == shown(review, state="accepted") == [3]
    change(review, "undo", change=edit)
    assert shown(review, filters={"class": "bus"}) == shown(review, state="accepted") == []


def test_edits_keep_the_first_proposal(street):
    review, proposal = opened(street), read_fixes("fixes.csv", [street])[0][0]
    first = card(review, 0)
    change(review, "edit", card=first, box=[200, 200, 400, 230])
    change(review, "edit", card=first, name="bus", action="ignore")
    edited = read_fixes("fixes.csv", [street])[0][0]
    assert (edited.action, edited.decision, edited.new.name) == ("ignore", "accepted", "bus")
    assert edited.new.box.tolist() == [200, 200, 320, 230]
    assert edited.proposed.box.tolist() == [10, 120, 50, 160]
    assert edited.answers(proposal)
    before = Path("fixes.csv").read_bytes()
    for fields in ({"name": "tram"}, {"box": [9, 9, 9, 20]}, {"action": "drop"}):
        with pytest.raises(ValueError, match=r"no dataset has|x0 < x1|can't be edited"):
            change(review, "edit", card=first, **fields)
    assert Path("fixes.csv").read_bytes() == before


def test_two_reviews_of_one_file_keep_each_others_decisions(street, rows_on_disk):
    one, other = opened(street), opened(street)
    page = [card(one, row) for row in range(3)]
    decide(other, 0, "rejected")
    accepted = change(one, "decide", cards=page, state="accepted", only_undecided=True)
    decide(other, 1, "rejected")
    change(one, "undo", change=accepted)
    assert [row["decision"] for row in rows_on_disk()[:3]] == ["rejected", "rejected", ""]


def test_a_decision_never_lands_on_a_row_that_has_moved(street, rows_on_disk):
    review = opened(street)
    first = card(review, 0)
    header, _, *rows = Path("fixes.csv").read_bytes().splitlines(keepends=True)
    Path("fixes.csv").write_bytes(b"".join([header, *rows]))
    with pytest.raises(db.InputError, match="another program has changed its rows"):
        change(review, "decide", cards=[first], state="rejected")
    assert [row["decision"] for row in rows_on_disk()] == [""] * 31


def test_a_full_disk_leaves_the_file_and_the_page_as_they_were(street, rows_on_disk, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    review, before = opened(street), Path("fixes.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(db.InputError, match="can't be written: No space left"):
            decide(review, 0, "rejected")
    assert Path("fixes.csv").read_bytes() == before
    assert card(review, 0)["state"] == "undecided"
    decide(review, 1, "accepted")
    assert [row["decision"] for row in rows_on_disk()[:2]] == ["", "accepted"]


def test_format_1_from_a_spreadsheet_keeps_all_that_a_person_put_in_it(street):
    rows = [
        ["Checked on Monday"],
        ["My note", "Action", "Dataset", "Image", "Class", "X0", "Y0", "X1", "Y1"],
        ["é; sure", "add", "street", "val/5.png", "car", "10,5", "120", "50", "160", ""],
        ["", "drop", "another", "1.png"],
    ]
    with open("old.csv", "w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    review = opened(street, "old.csv")
    assert (shown(review), review.overview()["others"]) == ([0], ["another"])
    decide(review, 0, "rejected")
    with open("old.csv", encoding="utf-8-sig", newline="") as file:
        saved = list(csv.reader(file, delimiter=";"))
    assert [row[: len(was)] for row, was in zip(saved, rows, strict=True)] == rows
    assert saved[2][saved[1].index("format_version")] == "2"
    (fix,), _ = read_fixes("old.csv", [street])
    assert (fix.decision, fix.new.box[0]) == ("rejected", 10.5)


def test_check_never_replaces_a_reviewed_file(street, cli, rows_on_disk):
    decide(opened(street), 0, "rejected")
    assert "is not replaced" in cli("check", "street", "--fixes", "fixes.csv", code=2).stderr
    assert rows_on_disk()[0]["decision"] == "rejected"


def test_only_decisions_by_eye_tell_the_precision(street):
    review = opened(street)
    change(review, "range", view=VIEW, least=0.8, below=None, state="accepted")
    assert shown(review, state="accepted") == list(range(10))
    assert opened(street).summary()["precision"] is None
    change(review, "decide", cards=[card(review, row) for row in range(10, 20)], state="rejected")
    precision = opened(street).summary()["precision"]
    assert (precision.decisions, precision.covered) == (10, 10)
    assert precision.value < 0.2


def test_any_class_of_the_datasets_can_be_given(street):
    sample = db.Sample(street[0].path, street[0].boxes[:2], ["Tram", "CAR"])
    undeclared = db.Dataset([sample], name="other")
    classes = Review(FixesStore("fixes.csv"), [street, undeclared]).overview()["classes"]
    assert classes[1:] == ["bus", "car", "Tram"]


def test_a_file_with_no_fixes_opens(street):
    Path("none.csv").write_text("action,dataset,image\n")
    review = opened(street, "none.csv")
    assert (shown(review), review.summary()["precision"]) == ([], None)
    assert review.overview()["facets"]["class"] == []
