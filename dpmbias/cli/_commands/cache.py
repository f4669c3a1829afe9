"""`dpmbias cache`."""

import click

from dpmbias.cli._options import json_option
from dpmbias.cli._output import print_json
from dpmbias.features import cache_usage, clear_cache


@click.command("cache")
@click.option("--clear", is_flag=True, help="Delete the cached features.")
@json_option
def command(clear: bool, as_json: bool) -> None:
    """Show or clear the cache of image features, and of the search for copies.

    The environment variable DPMBIAS_CACHE moves it, and DPMBIAS_CACHE_GB limits it (to 20, unless
    set). --no-cache keeps a command's features out of it.
    """
    usage = clear_cache() if clear else cache_usage()
    if as_json:
        print_json({**usage._asdict(), "folder": str(usage.folder), "cleared": clear})
    else:
        held = f"{usage.entries:,} entries, {usage.bytes / 1e6:,.1f} MB"
        click.echo(f"{click.format_filename(usage.folder)}: {'deleted ' if clear else ''}{held}")
