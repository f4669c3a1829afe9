"""The flags that several commands share, and opening the MODEL argument."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from dpmbias._errors import InputError
from dpmbias._load_model import load_model

if TYPE_CHECKING:
    from dpmbias.classification import Classifier
    from dpmbias.detection import Detector

jobs_option = click.option(
    "-j", "--jobs", "n_jobs", type=int, default=-1, help="Threads to use.  [default: all cores]"
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="Random seed."
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
# Setting: the task that it belongs to (None is both), its flag, and click's arguments.
_FLAGS: dict[str, tuple[str | None, str, dict[str, Any]]] = {
    "C1": (None, "--C1", {"type": float, "help": "Weight of the loss under w_vw."}),
    "C2": (None, "--C2", {"type": float, "help": "Weight of the loss under each dataset's w_i."}),
    "lam": (None, "--lam", {"type": float, "help": "λ, the penalty on the biases."}),
    "components": ("detect", "--components", {"type": int, "help": "Templates.  [default: 2]"}),
    "balance_components": (
        "detect",
        "--balance-components",
        {"is_flag": True, "help": "After training, scale the templates to one norm."},
    ),
    "cell_size": ("detect", "--cell-size", {"type": int, "help": "In pixels.  [default: 8]"}),
    "template_area": (
        "detect",
        "--template-area",
        {"type": float, "help": "In pixels.  [default: 5000, or less for small objects]"},
    ),
    "finer_octave": (
        "detect",
        "--finer-octave/--no-finer-octave",
        {"help": "Also search at twice the resolution.  [default: if the objects need it]"},
    ),
    "interval": ("detect", "--interval", {"type": int, "help": "Levels an octave.  [default: 10]"}),
    "rounds": ("detect", "--rounds", {"type": int, "help": "Rounds of mining.  [default: 7]"}),
    "cache_mb": (
        "detect",
        "--cache-mb",
        {"type": float, "help": "Limit of the cache of negatives.  [default: 128]"},
    ),
    "features": (
        "classify",
        "--features",
        {"help": "sift, timm:NAME, or a file of precomputed features.  [default: sift]"},
    ),
    "cache": ("classify", "--cache/--no-cache", {"help": "Keep image features on disk."}),
}
features_option = click.option(
    "--features", help="Where a classifier's feature file or timm folder lies now."
)
no_cache_option = click.option(
    "--no-cache", is_flag=True, help="Keep no image features on disk (classifiers)."
)


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, and hand those that were given to the command as one dict, `settings`."""

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> None:
        values = {name: arguments.pop(name.lower()) for name in _FLAGS}
        command(settings={k: v for k, v in values.items() if v is not None}, **arguments)

    for name, (_, flag, options) in reversed(_FLAGS.items()):
        spellings = dict.fromkeys([flag, flag.lower()])
        click.option(*spellings, name.lower(), default=None, **options)(with_settings)
    return with_settings


def check_task(settings: dict[str, Any], task: str) -> None:
    """Refuse a flag that belongs to the other task."""
    for name in settings:
        owner, flag, _ = _FLAGS[name]
        if owner not in (None, task):
            raise InputError(f"{flag} is for --task {owner}, and the task is {task}")


def open_model(
    path: str, *, n_jobs: int, features: str | None, no_cache: bool
) -> "Detector | Classifier":
    model = load_model(path).set_params(n_jobs=n_jobs)
    if model.task == "classify":
        model.set_params(cache=not no_cache)
        return model.relocate_features(features) if features else model
    if features:
        raise InputError(f"{path}: is a detector, and --features is for classifiers")
    return model
