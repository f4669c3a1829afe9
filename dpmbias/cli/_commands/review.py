"""`dpmbias review`."""

import gc
import logging
import os
import threading
import webbrowser
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dpmbias._command_line import dataset_arguments
from dpmbias._errors import InputError
from dpmbias.cli import _options
from dpmbias.cli._commands import merge
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._findings import merge_options
from dpmbias.cli._output import one_line
from dpmbias.data import Dataset, normalize_label

if TYPE_CHECKING:
    from dpmbias.review import EarlierMerge, FixesStore, MergeCommand

_WAKE_SECONDS = 0.5  # On Windows, Ctrl-C does not end a wait.
_log = logging.getLogger(__name__)


@click.command("review")
@click.argument("fixes", metavar="FIXES")
@click.argument("datasets", nargs=-1, metavar="DATASET...")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@_options.class_option("For the merge command on the last screen. Repeatable.")
@click.option("--prefer", metavar="NAME", multiple=True, help="For that command too. Repeatable.")
@dataset_options
def command(
    fixes: str,
    datasets: tuple[str, ...],
    classes: tuple[str, ...],
    prefer: tuple[str, ...],
    reader: DatasetReader,
    **serving: Any,
) -> None:
    """Accept, reject or correct proposed fixes, in a browser.

    FIXES comes from check, audit or merge, and every decision is saved in it at once. For the
    fixes of a merged folder, DATASET may be that folder, or be left out.
    """
    from dpmbias.review import FixesStore, MergeCommand

    gc.disable()  # The rows are many lists, and a search for cycles among them finds none.
    click.get_current_context().call_on_close(gc.enable)
    if os.path.isdir(fixes):
        fixes = os.path.join(fixes, "fixes.csv")
    store = FixesStore(fixes)
    earlier, sources = _earlier_merge(store, datasets)
    if earlier is None:
        if not datasets:
            raise InputError(f"{fixes}: give the datasets that it is about, after its name")
        loaded = reader.load(datasets)
        options = merge_options(reader.classes(classes), prefer)
        _serve(
            store, loaded, MergeCommand([*dataset_arguments(loaded), *options], fixes), **serving
        )
        return
    options = [*earlier.options, *merge_options(classes, prefer)]
    repeated = MergeCommand([*sources, *options], fixes, earlier.to, earlier.folder)
    # The sources are read with the options that the merge had.
    arguments = [*repeated.arguments, "--to", earlier.to, "-o", earlier.folder]
    parsed = merge.command.make_context("merge", arguments).params
    dataset_options(partial(_serve_as_merged, store, repeated, serving))(**parsed)


def _earlier_merge(
    store: "FixesStore", datasets: Sequence[str]
) -> tuple["EarlierMerge | None", list[str]]:
    """The merge of whose sources the file speaks, if its folder is given or holds the file.

    Also the DATASET arguments of those sources.
    """
    from dpmbias.curation import cell_text
    from dpmbias.review import earlier_merge

    named = {normalize_label(cell_text(cell)) for cell in set(store.column("dataset"))}

    def merge_in(folder: str) -> "EarlierMerge | None":
        found = earlier_merge(folder)
        is_about = found and named.issubset(map(normalize_label, found.names))
        return found if is_about else None

    earlier = None
    # Fixes that name the folder itself come from a check of the merged set.
    if len(datasets) == 1 and normalize_label(Path(datasets[0]).resolve().name) not in named:
        earlier = merge_in(datasets[0])
    if earlier is None:
        earlier = merge_in(os.path.dirname(store.path) or ".")
        if earlier is None:
            return None, list(datasets)
        is_the_folder = [os.path.abspath(earlier.folder)] == list(map(os.path.abspath, datasets))
        if len(datasets) >= len(earlier.names) and not is_the_folder:
            return earlier, list(datasets)
    if earlier.sources is None:
        raise InputError(
            f"{earlier.folder}: its sources are no longer where they were; "
            f"give {', '.join(earlier.names)} after the fixes file"
        )
    return earlier, earlier.sources


def _serve_as_merged(
    store: "FixesStore",
    repeated: "MergeCommand",
    serving: dict[str, Any],
    *,
    reader: DatasetReader,
    datasets: Sequence[str],
    **_: Any,
) -> None:
    _serve(store, reader.load(datasets), repeated, **serving)


def _serve(
    store: "FixesStore",
    datasets: Sequence[Dataset],
    merging: "MergeCommand",
    *,
    port: int,
    no_browser: bool,
) -> None:
    from dpmbias.review import Review, ReviewServer

    review = Review(store, datasets)
    gc.freeze()
    gc.enable()
    with ReviewServer(review, merging, port=port) as server:
        try:
            _log.info("Decisions are saved in %s at once. Ctrl-C stops.", one_line(store.path))
            click.echo(server.address)
            if not no_browser:
                # Some browsers keep their caller waiting until they are closed.
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            while not server.stopped.wait(_WAKE_SECONDS):
                pass
        finally:
            counts = review.counts()
            tally = ", ".join(f"{counts[s]:,} {s}" for s in ("accepted", "rejected", "undecided"))
            click.echo(f"\n{tally}. To apply them:\n\n    {one_line(merging.text())}")
