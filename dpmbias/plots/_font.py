"""The one font of pictures and figures: DejaVu Sans, which comes with Matplotlib."""

import logging
import unicodedata
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_log = logging.getLogger(__name__)


@cache
def font_file() -> Path:
    """Found without importing Matplotlib, which `predict --draw` would wait for."""
    spec = find_spec("matplotlib")
    return Path(str(spec and spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"


def note_missing_letters(text: str) -> None:
    """Warn once for each script whose letters will be drawn as boxes."""
    for letter in text:
        if not letter.isascii() and letter.isprintable() and ord(letter) not in _letters():
            script = unicodedata.name(letter, "unnamed").split()[0]
            _warn(script if letter.isalpha() else "some")


@cache
def _letters() -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(str(font_file())).get_charmap())


@cache
def _warn(script: str) -> None:
    _log.warning("the font lacks %s characters, so pictures show them as empty boxes", script)
