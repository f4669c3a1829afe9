"""The fixes file: what is written is what is read, also after a spreadsheet has saved it."""

import csv
import io
import os

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

import dpmbias as db
from dpmbias.curation import (
    ACCEPTED,
    REJECTED,
    Fix,
    Label,
    measure,
    proposed_fixes,
    read_fixes,
    write_fixes,
)
from dpmbias.curation._fixes_file import csv_bytes, text_cell
from dpmbias.data import write_dataset

BOX = np.array([100.0, 80, 130, 110])
FORMAT_1 = "action,dataset,image,class,x0,y0,x1,y1,format_version\n"


def save_as_a_spreadsheet(path):
    """Every cell that is a number is written as one."""

    def saved(cell):
        try:
            return f"{float(cell):.15g}"
        except ValueError:
            return cell

    with open(path, encoding="utf-8-sig", newline="") as file:
        rows = [list(map(saved, row)) for row in csv.reader(file)]
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def plain(fix):
    labels = [it and (it.name, it.box.tolist()) for it in (fix.new, fix.old, fix.proposed)]
    return [*fix[:6], *labels, fix.decision]


def added(dataset, name="car", box=BOX, **fields):
    fix = Fix("add", dataset.name, dataset[0], "missing label", "model", 0.75, Label(name, box))
    return fix._replace(**fields)


def test_every_action_and_decision_comes_back(dataset_of, grid, tmp_path):
    dataset = dataset_of("a", range(2))
    old = Label("car", grid[0])
    fixes = [
        added(dataset),
        added(dataset, action="ignore", decision=REJECTED),
        added(dataset, "bus", decision=ACCEPTED, proposed=Label("car", BOX + 4)),
        added(dataset, action="change", old=old),
        added(dataset, action="remove", new=None, old=old, score=None),
        Fix("drop", "a", dataset[1], "flipped copy of 0", "copies", decision=REJECTED),
    ]
    write_fixes(tmp_path / "fixes.csv", fixes)
    read, others = read_fixes(tmp_path / "fixes.csv", [dataset])
    assert list(map(plain, read)) == list(map(plain, fixes))
    assert not others


NAMES = ["3.1", "3.10", "007", "7", "1e3", "1000", "nan", "'7", "=1+1", "a,b", '"', "4" * 19]


def test_names_survive_a_spreadsheet(picture, grid, tmp_path):
    images = [*NAMES, os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8"), "two\r\nlines", " x "]
    samples = [db.Sample(picture(0), grid, NAMES, name=name) for name in images]
    datasets = [db.Dataset(samples, name=name) for name in ("1.1", "1.10")]
    fixes = [
        added(dataset, name, sample=sample, reason=name)
        for dataset in datasets
        for sample in dataset
        for name in NAMES
    ]
    write_fixes(tmp_path / "fixes.csv", fixes)
    save_as_a_spreadsheet(tmp_path / "fixes.csv")
    read, _ = read_fixes(tmp_path / "fixes.csv", datasets)
    assert list(map(plain, read)) == list(map(plain, fixes))


@pytest.mark.parametrize("name", ["1-2", "MAR1", "3 Dec", "1:30 PM", "50%", "$5", "TRUE", "1,5"])
def test_dates_and_other_values_are_marked_as_text(name):
    assert text_cell(name) == "'" + name


@pytest.mark.parametrize("name", ["000012.jpg", "car", "12", "bccd", "2007_val/1.png"])
def test_ordinary_names_stay_bare(name):
    assert text_cell(name) == name


@given(st.text("0123456789.,eE+-_ ", min_size=1, max_size=20))
def test_no_cell_is_a_number_that_would_be_saved_otherwise(name):
    cell = text_cell(name)
    try:
        value = float(cell)
    except ValueError:
        return
    assert f"{value:.15g}" == cell


def test_format_1_after_a_spreadsheet_is_mended_or_refused(dataset_of, tmp_path):
    dataset, path = dataset_of("a", [0], ["3.1", "3.10", "007"]), tmp_path / "fixes.csv"
    rows = [f"add,a,0,{name},100.0,80.0,130.0,110.0,1\n" for name in ("007", "3.1", "3.10")]
    path.write_text(FORMAT_1 + "".join(rows))
    assert [fix.new.name for fix in read_fixes(path, [dataset])[0]] == ["007", "3.1", "3.10"]
    save_as_a_spreadsheet(path)
    with pytest.raises(db.InputError, match=r"line 3: 3\.1 may stand for '3\.1' or '3\.10'"):
        read_fixes(path, [dataset])
    path.write_text(FORMAT_1 + "add,a,0,7,100,80,130,110,1\n")
    assert read_fixes(path, [dataset])[0][0].new.name == "007"


def test_format_1_names_an_image_that_is_not_utf8_with_a_question_mark(picture, tmp_path):
    dataset = db.Dataset([db.Sample(picture(0), name=os.fsdecode(b"caf\xe9.jpg"))], name="a")
    (tmp_path / "fixes.csv").write_text(FORMAT_1 + "drop,a,caf?.jpg\n")
    assert read_fixes(tmp_path / "fixes.csv", [dataset])[0][0].sample == dataset[0]


def test_only_a_rejected_row_may_no_longer_fit(dataset_of, tmp_path):
    dataset, path = dataset_of("a", [0]), tmp_path / "fixes.csv"
    path.write_text("action,dataset,image,decision\ndrop,a,gone,No\ndrop,a,0,Yes\n")
    assert [fix.decision for fix in read_fixes(path, [dataset])[0]] == [ACCEPTED]
    for row, message in [("gone,accepted", "no images named"), ("0,maybe", "decision must be")]:
        path.write_text(f"action,dataset,image,decision\ndrop,a,{row}\n")
        with pytest.raises(db.InputError, match=message):
            read_fixes(path, [dataset])


def test_an_edited_fix_still_answers_its_proposal(dataset_of, grid):
    dataset = dataset_of("a", range(2), ["car", "car"])
    proposal = added(dataset)
    edited = added(dataset, "bus", BOX - 60, proposed=proposal.new)
    assert edited.answers(proposal)
    assert edited.answers(added(dataset, box=BOX + 2, action="ignore"))
    assert not edited.answers(added(dataset, "van"))
    assert not edited.answers(added(dataset, box=BOX - 30))
    assert not edited.answers(added(dataset, sample=dataset[1]))
    first, second = (added(dataset, action="change", old=Label("car", box)) for box in grid[:2])
    assert first._replace(new=edited.new).answers(first)
    assert not first.answers(second)
    assert not first.answers(proposal)


def test_a_resized_image_is_not_given_the_boxes_of_the_old_one(dataset_of, picture, tmp_path):
    write_fixes(tmp_path / "fixes.csv", [added(dataset_of("a", [0]))])
    larger = db.Dataset([db.Sample(picture(0).repeat(2, 0).repeat(2, 1), name="0")], name="a")
    with pytest.raises(db.InputError, match="is 320 × 240 pixels, but the fix is for 160 × 120"):
        read_fixes(tmp_path / "fixes.csv", [larger])


def test_only_untouched_proposals_are_replaced(dataset_of, tmp_path):
    fix, path = added(dataset_of("a", [0])), tmp_path / "fixes.csv"
    write_fixes(path, [fix])
    write_fixes(path, [fix, fix])
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:2]))
    decided = tmp_path / "decided.csv"
    write_fixes(decided, [fix._replace(decision=REJECTED)])
    for kept in (path, decided):
        before = kept.read_bytes()
        with pytest.raises(db.InputError, match="is not replaced"):
            write_fixes(kept, [fix])
        assert kept.read_bytes() == before


@pytest.mark.parametrize("prefer", [(), "few"])
def test_every_proposed_fix_is_of_an_image_that_the_merge_keeps(dataset_of, tmp_path, prefer):
    """Of six shared pictures, `few` has more boxes only on the first."""
    few, many = dataset_of("few", range(7), ["car"] * 3), dataset_of("many", range(6), ["car"] * 5)
    first = dataset_of("few", [0], ["car"] * 12)[0]
    few = db.Dataset([first.replace(first.annotations[1:]), *list(few)[1:]], name="few")
    many = db.Dataset([*many, dataset_of("many", [9])[0].replace(name="own")], name="many")
    db.check([few, many], prefer=prefer).save_fixes(tmp_path / "fixes.csv")
    fixes, _ = read_fixes(tmp_path / "fixes.csv", [few, many])
    expected = ["0", *"1122334455"] if prefer else ["0"]
    assert [(fix.dataset, fix.sample.name) for fix in fixes] == [("few", n) for n in expected]
    merged = db.merge([few, many], out=tmp_path / "out", prefer=prefer).manifest.records()
    kept = {(row["dataset"], row["path"]) for row in merged if row["status"] == "kept"}
    assert kept >= {(fix.dataset, fix.sample.name) for fix in fixes}


def test_a_models_box_on_a_dropped_copy_matters_if_the_kept_picture_lacks_it(dataset_of, grid):
    few, many = dataset_of("few", range(2)), dataset_of("many", [0], ["car"] * 2)
    held, lacked = (added(few, box=box) for box in grid[1:3])
    proposed = proposed_fixes(measure([few, many]), [held, lacked])
    assert list(map(plain, proposed)) == [plain(lacked)]


@pytest.mark.parametrize("name", ["fixes.csv", "annotations.csv", "fixes.txt"])
def test_a_fixes_file_in_a_datasets_folder_is_no_labels(picture, tmp_path, caplog, name):
    Image.fromarray(picture(0)).save(tmp_path / "0.png")
    (tmp_path / "boxes.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n0.png,car,8,6,24,18\n")
    write_fixes(tmp_path / name, [added(db.load_dataset(tmp_path))])
    assert db.load_dataset(tmp_path)[0].boxes.tolist() == [[8, 6, 24, 18]]
    assert not caplog.messages
    with pytest.raises(db.InputError, match="holds proposed fixes"):
        db.load_dataset(tmp_path / name, format="csv")


def test_check_ends_with_the_command_that_reviews_its_fixes(cli, dataset_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in [("few", 1), ("many", 2)]:
        write_dataset(dataset_of(name, range(6), ["car"] * count), name, format="coco")
    said = cli("check", "few", "many", "--prefer", "few", "--fixes", "my fixes.csv").stderr
    assert said.splitlines()[-1].strip() == "dpmbias review 'my fixes.csv' few many --prefer few"
    assert "dpmbias review" in cli("check", "few").stderr.splitlines()[-1]


@given(st.lists(st.lists(st.text('a ,;"\r\n', max_size=2), min_size=2, max_size=3), max_size=3))
def test_rows_are_written_as_the_csv_module_writes_them(rows):
    text = io.StringIO()
    csv.writer(text, delimiter=";").writerows(rows)
    assert csv_bytes(rows, ";") == text.getvalue().encode()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("1,010.50", 1010.5), ("1.010,5", 1010.5), ("1\xa0010", 1010), ("10.125", 10.125)],
)
def test_thousands_may_be_grouped(tmp_path, cell, expected):
    dataset = db.Dataset([db.Sample(np.zeros((20, 1600, 3), np.uint8), name="0")], name="a")
    header = "action;dataset;image;class;x0;y0;x1;y1;image_width;image_height\n"
    path = tmp_path / "fixes.csv"
    path.write_text(header + f"add;a;0;car;{cell};0;1200;9;1,600;20\n", "utf-8")
    assert read_fixes(path, [dataset])[0][0].new.box[0] == expected
    path.write_text(header + "add;a;0;car;1,010;0;1200;9\n")
    with pytest.raises(db.InputError, match="line 2: 1,010 may or may not be in thousands"):
        read_fixes(path, [dataset])


def test_a_row_with_no_dataset_is_not_passed_over(dataset_of, tmp_path):
    (tmp_path / "fixes.csv").write_text("action,dataset,image\ndrop,a,0\ndrop,,0\n")
    with pytest.raises(db.InputError, match="line 3: names none of the datasets"):
        read_fixes(tmp_path / "fixes.csv", [dataset_of("a", [0])])
