"""The flags that several commands share, and opening the MODEL argument."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from dpmbias._errors import InputError
from dpmbias._load_model import load_model
from dpmbias._parallel import use_scheduler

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


def scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Add --scheduler, and run the command on that cluster. It gets no argument for this."""

    @functools.wraps(command)
    def on_cluster(scheduler: str | None, **arguments: Any) -> None:
        with use_scheduler(scheduler):
            command(**arguments)

    help = "Run the passes over images on this Dask scheduler's workers."
    return click.option("--scheduler", metavar="ADDRESS", help=help)(on_cluster)


def class_option(help: str) -> Callable[[Any], Any]:
    return click.option("--class", "classes", metavar="WORDS", multiple=True, help=help)


def task_option(detect_if: str) -> Callable[[Any], Any]:
    help = f"[default: detect, if {detect_if}]"
    return click.option("--task", type=click.Choice(["detect", "classify"]), help=help)


def output_option(metavar: str, help: str, **more: Any) -> Callable[[Any], Any]:
    return click.option("-o", "--output", metavar=metavar, help=help, show_default=True, **more)


_FEATURES_HELP = (
    "A network: dinov2, hf:NAME_OR_FOLDER or timm:NAME_OR_FOLDER. Or hog, to detect; or sift or a "
    "file of features, to classify.  [default: hog or sift]"
)
_DEVICE_HELP = "Where PyTorch runs a network, such as cuda or mps.  [default: cpu]"
# Each setting's task (None is both), its type, and its help. Its flag is its name.
_FLAGS: dict[str, tuple[str | None, type, str]] = {
    "C1": (None, float, "Weight of the loss under w_vw."),
    "C2": (None, float, "Weight of the loss under each dataset's w_i."),
    "lam": (None, float, "λ, the penalty on the biases; 0 makes the models independent."),
    "solver": ("classify", str, "dual, or sgd for the paper's descent.  [default: dual]"),
    "components": ("detect", int, "Templates.  [default: 2]"),
    "parts": ("detect", int, "Parts on each HOG template; 8 is usual.  [default: 0]"),
    "balance_components": ("detect", bool, "Scale templates to one norm.  [default: if better]"),
    "cell_size": ("detect", int, "In pixels.  [default: 8]"),
    "template_area": ("detect", float, "In pixels.  [default: 5000, or less for small objects]"),
    "working_size": ("detect", int, "The images' shorter side.  [default: as the objects need]"),
    "interval": ("detect", int, "Levels an octave.  [default: 10]"),
    "rounds": ("detect", int, "Rounds of mining.  [default: 7]"),
    "cache_mb": ("detect", float, "Limit of the cache of negatives.  [default: 128]"),
    "features": (None, str, _FEATURES_HELP),
    "device": (None, str, _DEVICE_HELP),
    "cache": (None, bool, "Keep a network's or a classifier's features on disk."),
}
features_option = click.option(
    "--features", help="Where the model's network or file of features lies now."
)
device_option = click.option("--device", default="cpu", help=_DEVICE_HELP)
exact_option = click.option(
    "--exact", is_flag=True, help="Score every window in full, with no cascade."
)
no_cache_option = click.option("--no-cache", is_flag=True, help="Keep no image features on disk.")


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, and hand those that were given to the command as one dict, `settings`."""

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> None:
        values = {name: arguments.pop(name.lower()) for name in _FLAGS}
        command(settings={k: v for k, v in values.items() if v is not None}, **arguments)

    for name, (_, kind, help) in reversed(_FLAGS.items()):
        flag = name.replace("_", "-")
        if kind is bool:
            flag += f"/--no-{flag}"
        typed: dict[str, Any] = {"is_flag": True} if kind is bool else {"type": kind}
        click.option(f"--{flag}", name.lower(), default=None, help=help, **typed)(with_settings)
    return with_settings


def check_task(settings: dict[str, Any], task: str) -> None:
    """Refuse a flag that belongs to the other task."""
    for name in settings:
        if (owner := _FLAGS[name][0]) not in (None, task):
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is for --task {owner}, and the task is {task}")


def open_model(
    path: str,
    *,
    n_jobs: int,
    features: str | None,
    no_cache: bool = False,
    device: str = "cpu",
    exact: bool = False,
) -> "Detector | Classifier":
    model = load_model(path).set_params(n_jobs=n_jobs, cache=not no_cache, device=device)
    if model.task == "detect":
        model.set_params(cascade=not exact)
    if not features or features == model.features == "hog":
        return model
    try:
        return model.relocate_features(features)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def figure_options(command: Callable[..., None]) -> Callable[..., None]:
    width = click.option(
        "--width",
        type=click.FloatRange(2, 20),
        metavar="INCHES",
        help="Lay the figures out for a column of this width, such as 3.3 or 6.9.",
    )
    titles = click.option(
        "--titles/--no-titles",
        default=True,
        help="Draw the figures' titles and notes, or leave them to a caption.  [default: titles]",
    )
    return width(titles(command))
