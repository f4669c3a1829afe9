"""The `dpmbias` group. Each command lives in its own module, imported only when it runs."""

import atexit
import gc
import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from dpmbias._errors import InputError, command_line_wording
from dpmbias._progress import show_progress
from dpmbias._version import __version__
from dpmbias.cli._process import guarded_stdout, stopping_on_ctrl_c

COMMANDS = {
    "demo": "Train on synthetic datasets with planted biases.",
    "check": "Find copies, leaks and labels that disagree, without training.",
    "audit": "Report what happens if you merge these datasets.",
    "review": "Accept, reject or correct proposed fixes, in a browser.",
    "merge": "Write several datasets as one, with no leak.",
    "inspect": "Show what is read from datasets, and every repair.",
    "train": "Learn visual-world weights and one bias per dataset.",
    "predict": "Run a model on images.",
    "evaluate": "Measure the average precision of a model, or of predictions.",
    "plot": "Draw a model's weights and biases.",
    "study": "Run one of the papers' experiments.",
    "adapt": "Adapt a classifier to unlabelled target data.",
    "convert": "Write a dataset as COCO, VOC or YOLO.",
    "cache": "Show or clear the cache of image features.",
}


class _Stderr(logging.Handler):
    """Gives each warning once, however many models run into it."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            click.echo(message, err=True)
        elif message not in self._warned:
            self._warned.add(message)
            click.echo(f"warning: {message}", err=True)


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("dpmbias"), _Stderr()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    show_progress()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
            yield
    finally:
        show_progress(False)
        logger.setLevel(level)
        logger.removeHandler(handler)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return importlib.import_module(f"dpmbias.cli._commands.{name}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        gc.set_threshold(50_000)  # A dataset is many objects that live on, and few are in cycles.
        atexit.register(gc.freeze)  # Nor need the end of the process search them for any.
        with guarded_stdout():
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stopping_on_ctrl_c(), _messages_on_stderr(), command_line_wording():
                return super().invoke(ctx)
        except InputError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)
        except MemoryError:
            click.echo("error: there is too little memory to go on", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dpmbias")
def main() -> None:
    """Find, show and undo dataset bias in object recognition."""
