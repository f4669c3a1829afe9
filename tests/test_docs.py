"""The manual's examples run, on small stand-ins for the demo's datasets, and its links resolve."""

import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import dpmbias as db

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Every Python block, and the commands of shell blocks that need only the demo's data."""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield code
        elif language == "sh" and ("dpmbias-demo" in code or page.stem == "tutorial"):
            lines = [
                shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()
            ]
            yield from (line[1:] for line in lines if line[:1] == ["dpmbias"] and line[1] != "demo")


@pytest.mark.usefixtures("beside_the_demo")
@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.stem)
def test_examples_run(page, cli):
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            cli(*example)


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
