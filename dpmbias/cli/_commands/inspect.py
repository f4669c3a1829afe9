"""`dpmbias inspect`."""

from typing import Any

import click

from dpmbias._files import check_writable
from dpmbias.cli._datasets import DatasetReader, dataset_options
from dpmbias.cli._options import json_option
from dpmbias.cli._output import print_json, print_table
from dpmbias.data import printable, read_dataset, summarise


@click.command("inspect")
@click.argument("specs", metavar="DATASET...", nargs=-1, required=True)
@click.option(
    "--sheet", metavar="FILE", help="Draw some images with their boxes (.png, .pdf, ...)."
)
@json_option
@dataset_options
def command(
    specs: tuple[str, ...], sheet: str | None, as_json: bool, reader: DatasetReader
) -> None:
    """Show what is read from each DATASET, and every repair or skip.

    DATASET is [NAME=]PATH[@SPLIT], where PATH is a folder, an annotation file, or a .toml file
    that names datasets.
    """
    if sheet:
        from dpmbias.plots import check_figure_path, plot_contact_sheet, save_figure

        check_figure_path(sheet)
    if not as_json:
        reader.read = read_dataset  # The repairs are the result here, so they are not warnings too.
    datasets = reader.load(specs)
    if sheet:
        check_writable(sheet, kind="figure", inputs=(s.path for d in datasets for s in d if s.path))
        save_figure(plot_contact_sheet(datasets), sheet)
    summaries = list(map(summarise, datasets))
    if as_json:
        print_json({"datasets": summaries})
        return
    for index, summary in enumerate(summaries):
        if index:
            click.echo()
        _print_summary(summary)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{printable(name)} {count}" for name, count in counts.items()) or "none"


def _print_summary(summary: dict[str, Any]) -> None:
    name = printable("@".join(filter(None, (summary["name"], summary["split"]))))
    empty = summary["images_without_objects"]
    click.secho(name, bold=True)
    click.echo(f"format  {summary['format']}")
    click.echo(f"images  {summary['images']}" + (f", {empty} with no object" if empty else ""))
    click.echo(f"splits  {_counts(summary['splits'])}")
    click.echo(f"modes   {_counts(summary['image_modes'])}\n")
    classes, ignored = summary["classes"], summary["ignored"]
    rows = [
        (printable(label), classes.get(label) or ignored[label], ignored.get(label, 0))
        for label in classes | ignored
    ]
    if summary["has_boxes"]:
        print_table(("label", "boxes", "of which ignored"), rows)
    elif rows:
        print_table(("class", "images"), [row[:2] for row in rows])
    if rows:
        click.echo()
    if not summary["notes"]:
        click.echo("no repairs or skips")
    for note in summary["notes"]:
        click.echo(f"{'repair' if note['is_repair'] else 'note'}: {note['kind']}: {note['count']}")
        for example in note["examples"]:
            click.echo(f"    {example}")
