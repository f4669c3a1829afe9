"""What `dpmbias adapt` and `dpmbias study adapt` share."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from dpmbias.adaptation._registry import METHODS, NORMALIZATIONS
from dpmbias.cli._datasets import dataset_options
from dpmbias.cli._options import jobs_option, seed_option
from dpmbias.cli._output import json_option

if TYPE_CHECKING:
    pass

METHOD = click.Choice(list(METHODS), case_sensitive=False)
METHOD_LIST = "\b\nMethods:\n" + "\n".join(
    f"  {name:<16}{method.summary}" for name, method in METHODS.items()
)

_OPTIONS = (
    click.option(
        "--class",
        "classes",
        multiple=True,
        metavar="WORDS",
        help="A class to use; one alone stands against the rest.  [default: every label]",
    ),
    click.option(
        "--features",
        default="sift",
        show_default=True,
        help="For images: sift, sift:SETTINGS, timm:NAME or a file of features.",
    ),
    click.option(
        "--normalize",
        type=click.Choice(NORMALIZATIONS),
        default="auto",
        help="Applied to each dataset by itself.  [default: histogram for counts, else none]",
    ),
    click.option("--cache/--no-cache", default=True, help="Keep image features on disk."),
    dataset_options,
    seed_option,
    jobs_option,
    json_option,
)


def adapt_options(command: Callable[..., None]) -> Callable[..., None]:
    return functools.reduce(lambda wrapped, add: add(wrapped), reversed(_OPTIONS), command)
