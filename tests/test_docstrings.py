"""Public names are documented in numpydoc's form, and their examples run."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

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


def described(docstring, *sections):
    """The names that those sections of a docstring describe."""
    found = re.findall(r"^(\w+)\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", docstring, re.M | re.S)
    text = "".join(body for title, body in found if title in sections)
    return {
        n
        for line in re.findall(r"^\*{0,2}(\w[\w, ]*)", text, re.M)
        for n in re.findall(r"\w+", line)
    }


@pytest.mark.parametrize("name", sorted(PUBLIC))
def test_parameters_and_results_are_described(name):
    value, signature = PUBLIC[name], inspect.signature(PUBLIC[name])
    docstring = inspect.getdoc(value)
    wanted = {parameter for parameter in signature.parameters if parameter[0] != "_"}
    assert wanted <= described(docstring, "Parameters", "Attributes")
    if inspect.isfunction(value) and signature.return_annotation is not None:
        assert described(docstring, "Returns")


@pytest.mark.usefixtures("beside_the_demo")
@pytest.mark.parametrize("name", MAIN)
def test_the_main_names_have_an_example_that_runs(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(PUBLIC[name], globs={"db": db, "np": np})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
