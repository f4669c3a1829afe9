"""The manual's examples run, on small stand-ins for the demo's datasets, and its links resolve."""

import importlib
import re
import runpy
import sys
from pathlib import Path

import pytest
from manual import examples, run_examples

import dpmbias as db

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.usefixtures("beside_the_demo")
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.stem)
def test_examples_run(page, cli):
    run_examples(page, cli)


@pytest.mark.usefixtures("beside_the_demo")
def test_the_training_script(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "car", "dpmbias-demo/datasets/marked"])
    runpy.run_path(str(ROOT / "examples/train_detector.py"))
    db.show_progress(False)
    expected = db.load_model("detector.npz").score("dpmbias-demo/datasets/marked")
    assert f"world on marked@test: AP {expected:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_every_public_name_is_documented():
    text = "".join((ROOT / "docs" / page).read_text() for page in ("api.md", "adaptation.md"))
    packages = [stub.parent.name for stub in ROOT.glob("dpmbias/*/__init__.pyi")]
    for module in [db, *(importlib.import_module(f"dpmbias.{name}") for name in packages)]:
        for name in set(module.__all__) - {*packages, "__version__"}:
            assert getattr(module, name) is not None
            assert re.search(rf"\b{name}\b", text), name
