"""Public names are documented in numpydoc's form, and their examples run."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString

import dpmbias as db

PACKAGE = Path(db.__file__).parent
DOORS = [
    importlib.import_module(f"dpmbias.{p.parent.name}") for p in PACKAGE.glob("*/__init__.pyi")
]
PUBLIC = {
    name: value
    for module in [db, *DOORS]
    for name in module.__all__
    if callable(value := getattr(module, name)) and value is not db.InputError
}
METHODS = {
    method.__qualname__: method
    for public in filter(inspect.isclass, PUBLIC.values())
    for name, method in inspect.getmembers(public, inspect.isroutine)
    if not name.startswith("_") and str(getattr(method, "__module__", "")).startswith("dpmbias")
    if "sklearn" not in inspect.getsourcefile(method)  # It writes set_fit_request and the like.
}
MAIN = [
    "Classifier",
    "Detector",
    "UnbiasSVM",
    "audit",
    "check",
    "hog",
    "load_dataset",
    "load_model",
    "merge",
    "study",
]
SECTIONS = ("Parameters", "Other Parameters", "Attributes", "Returns", "Yields")


def names_in(entries):
    return {name.strip(" *") for entry in entries for name in entry.name.split(",")}


@pytest.mark.parametrize("name", sorted(PUBLIC | METHODS))
def test_parameters_and_results_are_described(name):
    value = (PUBLIC | METHODS)[name]
    signature = inspect.signature(value)
    assert inspect.getdoc(value)
    parsed = NumpyDocString(inspect.getdoc(value))
    wanted = {each for each in signature.parameters if each[0] != "_" and each != "self"}
    described = parsed["Parameters"] + parsed["Other Parameters"] + parsed["Attributes"]
    assert wanted <= names_in(described)
    if name in PUBLIC and inspect.isfunction(value) and signature.return_annotation is not None:
        assert parsed["Returns"] or parsed["Yields"]


def docstrings(path):
    """Each docstring of a module, with the name of what it describes."""
    if path.suffix == ".pyx":
        for text in re.findall(r'"""(.*?)"""', path.read_text(), re.S):
            yield path.stem, inspect.cleandoc(text)
        return
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            yield getattr(node, "name", path.stem), ast.get_docstring(node) or ""


def is_well_formed(entry):
    """numpydoc lets `*args` and `**kwargs` go without a type."""
    has_type = entry.type or entry.name.startswith("*")
    return has_type and entry.desc and not entry.type.endswith((".", ";", ","))


def test_every_entry_has_a_type_and_a_description_in_their_own_places():
    """In `name : what it means`, the meaning would be read as the type."""
    wrong = [
        f"{path.relative_to(PACKAGE)}, {owner}: {entry.name or entry.type}"
        for path in sorted(PACKAGE.rglob("*.py*"))
        if path.suffix in (".py", ".pyi", ".pyx")
        for owner, text in docstrings(path)
        for section in SECTIONS
        for entry in NumpyDocString(text)[section]
        if not is_well_formed(entry)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.usefixtures("beside_the_demo")
@pytest.mark.parametrize("name", MAIN)
def test_the_main_names_have_an_example_that_runs(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(PUBLIC[name], globs={"db": db, "np": np})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
