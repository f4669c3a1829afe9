"""A table's text as LaTeX that needs no package."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpmbias._notation import BASES, Phrase, Symbol, column_phrase, typeset

_SIGNS = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: "{" + sign + "}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "Δ": r"$\Delta$",
    "λ": r"$\lambda$",
    "−": "$-$",
}
_ESCAPES = str.maketrans(_SIGNS | dict.fromkeys(map(chr, [*range(32), *range(127, 160)]), " "))
_ROWS_A_PAGE = 36  # of the class article, at 10 points
_INTERVAL_ROWS = 0.8  # the height of a line of intervals
_SHRINK_TO_FIT = [
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
    r"\centerline{\usebox0}",
]


class TableEntry(NamedTuple):
    """A cell as it is read. Only a number has an `interval`, such as "[0.1, 0.2]".

    `symbols` is for text that names models as a column does.
    """

    text: str
    interval: str = ""
    best: bool = False
    symbols: bool = False


Blocks = Sequence[Sequence[Sequence[TableEntry]]]


def latex_table(
    caption: Phrase, label: str, header: Sequence[Phrase], numeric: Sequence[bool], blocks: Blocks
) -> str:
    """`blocks` of rows are ruled apart. Rows that overfill a page go on under the same number."""
    label = re.sub(r"[^A-Za-z0-9:.]+", "-", label).strip("-")
    first = [rf"\caption{{{_phrase(caption)}}}", rf"\label{{{label}}}\smallskip"]
    later = [r"\addtocounter{table}{-1}", r"\caption[]{continued}\smallskip"]
    return "\n".join(
        _float(later if number else first, header, numeric, page)
        for number, page in enumerate(_pages(blocks))
    )


def _pages(blocks: Blocks) -> Iterator[Blocks]:
    page: dict[int, list[Sequence[TableEntry]]] = {}
    used = 0.0
    for number, block in enumerate(blocks):
        for row in block:
            height = 1 + _INTERVAL_ROWS if any(entry.interval for entry in row) else 1
            if round(used + height) > _ROWS_A_PAGE:
                yield list(page.values())
                page, used = {}, 0.0
            page.setdefault(number, []).append(row)
            used += height
    yield list(page.values())


def _float(
    caption: Sequence[str], header: Sequence[Phrase], numeric: Sequence[bool], blocks: Blocks
) -> str:
    """An interval stands under its value, to save width."""
    lines = [
        r"\begin{table}",
        r"\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
        *caption,
        rf"\sbox0{{\begin{{tabular}}{{{''.join('lr'[right] for right in numeric)}}}",
        r"\hline",
        *_header(header),
    ]
    for block in blocks:
        lines.append(r"\hline")
        for row in block:
            cells = zip(row, numeric, strict=True)
            lines.append(_row([_number(e) if right else _words(e) for e, right in cells]))
            if any(entry.interval for entry in row):
                lines[-1] += "[-3pt]"
                lines.append(_row([_interval(entry.interval) for entry in row]))
    return "\n".join([*lines, r"\hline", r"\end{tabular}}", *_SHRINK_TO_FIT, r"\end{table}", ""])


def _header(header: Sequence[Phrase]) -> list[str]:
    """The name of a gain takes two lines."""
    cuts = [phrase.index("over ") + 1 if "over " in phrase[1:] else 0 for phrase in header]
    upper = [_phrase(phrase[:cut]).strip() for phrase, cut in zip(header, cuts, strict=True)]
    lower = [_phrase(phrase[cut:]) for phrase, cut in zip(header, cuts, strict=True)]
    return [_row(line) for line in (upper, lower) if any(line)]


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _words(entry: TableEntry) -> str:
    return _phrase(column_phrase(entry.text) if entry.symbols else [entry.text])


def _number(entry: TableEntry) -> str:
    # The digits of \textbf are wider than the rest, which would move the decimal point.
    text = _escape(re.sub("^-", "−", entry.text))
    return rf"{{\fontseries{{b}}\selectfont {text}}}" if entry.best else text


def _interval(text: str) -> str:
    return rf"{{\scriptsize ${text}$}}" if text else ""


def _phrase(phrase: Phrase) -> str:
    return typeset(phrase, _escape, _symbol)


def _symbol(symbol: Symbol) -> str:
    plain = symbol.subscript == "i"
    subscript = "i" if plain else rf"\mbox{{\scriptsize {_escape(symbol.subscript)}}}"
    return f"${BASES[symbol.base]}_{{{subscript}}}$"


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)
