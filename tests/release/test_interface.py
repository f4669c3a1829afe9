"""A program written against a release keeps working.

Each interface-COMMIT.json describes a release. To hold a new one, run this file as a script.
"""

import dataclasses
import importlib
import inspect
import json
import sys
from pathlib import Path

import click
import pytest

import dpmbias
from dpmbias.cli import main

RELEASES = sorted(Path(__file__).parent.glob("interface-*.json"))
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def parameters(function):
    """Each parameter's name, kind and default."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """The methods, properties and fields that dpmbias gives a class."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("dpmbias")]
    names = {name for base in own for name in vars(base)}
    names |= {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    found = {name: getattr(cls, name, None) for name in sorted(names) if name[0] != "_"}
    return {
        name: parameters(value) if callable(value) else None
        for name, value in found.items()
        if not (name.startswith("set_") and name.endswith("_request"))  # scikit-learn's own
    }


def python_names():
    """Every public name, with its parameters if it can be called."""
    described = {}
    packages = [name for name in dpmbias.__all__ if inspect.ismodule(getattr(dpmbias, name))]
    for module in [dpmbias, *(importlib.import_module(f"dpmbias.{name}") for name in packages)]:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            described[path] = parameters(value) if callable(value) and not is_error else None
            if inspect.isclass(value):
                described |= {f"{path}.{member}": its for member, its in members(value).items()}
    return described


def flags(command=main, path="dpmbias"):
    """Every command's arguments by position, and its options by each spelling."""
    described, context = {}, click.Context(command)
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for parameter in command.params:
        info = parameter.to_info_dict()
        own = {key: info.get(key) for key in ("nargs", "multiple", "required", "is_flag")}
        own["choices"] = list(info["type"].get("choices", ()))
        own["default"] = info["default"] if isinstance(info["default"], str | int | float) else None
        spellings = parameter.opts + parameter.secondary_opts
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter)}"]
        described |= {f"{path} {spelling}": own for spelling in spellings}
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        described |= flags(command.get_command(context, name), f"{path} {name}")
    return described


def accepts_every_call(now, released):
    """Whether parameters take each call that the released ones took, with the same defaults."""
    by_name = {name: (kind, default) for name, kind, default in now}
    for position, (name, kind, default) in enumerate(released):
        if name not in by_name or default not in (None, by_name[name][1]):
            return False
        if kind in BY_POSITION and now[position][:2] != [name, kind]:
            return False
    known = {name for name, *_ in released}
    return all(name in known or default or "VAR" in kind for name, kind, default in now)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_take_the_same_calls(release):
    now, released = python_names(), json.loads(release.read_text())["python"]
    assert not released.keys() - now.keys()
    changed = [n for n, its in released.items() if its and not accepts_every_call(now[n], its)]
    # Its default, "world", explained w_vw for a detection of w_i. It is now the detection's own.
    assert [name for name in changed if not name.endswith(".Detector.explain")] == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_flags_are_still_there(release):
    now = flags()
    for flag, released in json.loads(release.read_text())["commands"].items():
        assert set(released.pop("choices")) <= set(now[flag]["choices"]), flag
        assert released.items() <= now[flag].items(), flag


@pytest.mark.parametrize(
    ("now", "accepted"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, True),
        (lambda a, b=1, c=2: 0, True),
        (lambda b, a=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(now, accepted):
    assert accepts_every_call(parameters(now), parameters(lambda a, b=1, *, c=2: 0)) == accepted


if __name__ == "__main__":
    parts = {"python": python_names(), "commands": flags()}
    lines = {
        part: ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in its.items())
        for part, its in parts.items()
    }
    sys.stdout.write(
        "{" + ",\n".join(f'"{p}": {{\n{text}\n}}' for p, text in lines.items()) + "}\n"
    )
