"""Which datasets the command opens, and the merge that it then advises."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from dpmbias.review import ReviewServer


@pytest.fixture
def advice(cli, monkeypatch):
    """Run a review that is ended at once, and give the arguments of the merge that it prints."""
    enter = ReviewServer.__enter__

    def enter_and_end(server):
        server.stopped.set()
        return enter(server)

    monkeypatch.setattr(ReviewServer, "__enter__", enter_and_end)
    return lambda *words: (
        cli("review", *words, "--no-browser").stdout.split("dpmbias merge ")[1].strip()
    )


@pytest.fixture
def merged(street, cli):
    """The options of a merge of the street, under another name and from a path with a space."""
    os.rename("street", "my street")
    options = "--class car --exif ignore --split 70:30 --seed 3 --link"
    sources = "street=my street", "--fixes", "fixes.csv"
    cli("merge", *sources, *options.split(), "--to", "coco", "-o", "out")
    return options


def test_the_options_of_the_merge_are_passed_on(street, advice):
    os.mkdir("merged")
    assert advice("fixes.csv", "street", "--class", "car,auto", "--prefer", "street") == (
        "street --class car,auto --prefer street --fixes fixes.csv --to yolo -o merged-2"
    )


def test_a_merged_folders_merge_is_repeated(merged, advice):
    said = advice("out/fixes.csv", "out")
    assert said.startswith("'street=my street' ")
    assert said.endswith(" --fixes out/fixes.csv --to coco -o out-2")
    assert sorted(shlex.split(said)[1:-6]) == sorted(merged.split())
    assert advice("out/fixes.csv", "street=my street") == advice("out/fixes.csv") == said
    assert advice("out") == said
    assert advice("fixes.csv", "out") == said.replace("out/fixes.csv", "fixes.csv")


def test_its_sources_are_found_from_another_folder(merged, advice, monkeypatch):
    source = Path("my street").absolute()
    shutil.move("out", Path("far/away/out"))
    Path("far/away/my street").mkdir()  # Of the same name, but it holds no image of the manifest.
    monkeypatch.chdir("far/away")
    assert shlex.split(advice("out/fixes.csv", "out"))[0] == f"street={source}"


def test_sources_that_have_moved_are_asked_for(merged, advice, cli):
    os.rename("my street", "street")
    said = cli("review", "out/fixes.csv", "out", "--no-browser", code=2).stderr
    assert "out: its sources are no longer where they were; give street after" in said
    assert advice("out/fixes.csv", "street").startswith("street --exif ignore --class car")


def test_fixes_of_the_merged_set_itself(merged, advice):
    Path("more.csv").write_text("action,dataset,image\ndrop,out,gone.png\n")
    assert advice("more.csv", "out") == "out --fixes more.csv --to yolo -o merged"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "street"], "absent.csv: can't be read"),
        (["street/val/_annotations.coco.json", "street"], "is not a file of fixes"),
        (["fixes.csv"], "give the datasets that it is about"),
        (["fixes.csv", "road=street"], "has fixes for 'street', but the datasets are named road"),
    ],
)
def test_bad_arguments(street, cli, arguments, message):
    assert message in cli("review", *arguments, "--no-browser", code=2).stderr
