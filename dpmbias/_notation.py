"""The paper's symbols for the names that tables keep in plain text: w[voc], w_vw, pooled."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Symbol(NamedTuple):
    """A letter or a word, and its subscript, which may be a dataset's name."""

    base: str
    subscript: str


Phrase = list[str | Symbol]

BASES = {"w": r"\mathbf{w}", "Δ": r"\Delta", "C": r"\mathrm{C}", "SVM": r"\mathrm{SVM}"}
_COLUMNS: dict[str, Phrase] = {
    "w_vw": [Symbol("w", "vw")],
    "w_i": [Symbol("w", "i")],
    "Δ_i": [Symbol("Δ", "i")],
    "pooled": [Symbol("SVM", "all")],
    "pooled-C1": [Symbol("SVM", "all"), ", C = ", Symbol("C", "1")],
    "weighted": [Symbol("SVM", "all"), ", weighted"],
    "single": [Symbol("SVM", "one")],
    "multitask": ["multitask"],
    "C1": [Symbol("C", "1")],
    "C2": [Symbol("C", "2")],
    "lam": ["λ"],
}
_MODEL = "|".join(_COLUMNS)


def column_phrase(name: str) -> Phrase:
    """Only a whole name is read, so a dataset's name in it stays as it is."""
    if own := re.fullmatch(r"(w|bias)\[(.*)\]", name, re.DOTALL):
        return [Symbol("w" if own[1] == "w" else "Δ", own[2])]
    if gain := re.fullmatch(f"(?:({_MODEL}) )?over ({_MODEL})", name):
        subject = [*_COLUMNS[gain[1]], " "] if gain[1] else []
        return [*subject, "over ", *_COLUMNS[gain[2]]]
    return _COLUMNS.get(name, [name])


def title_phrase(title: str, columns: Sequence[str]) -> Phrase:
    """A plain word, such as "single", is a symbol only where it names a column."""
    words = ["w_vw", "w_i", "Δ_i", *({"pooled", "single"} & set(columns))]
    pieces = re.split(rf"(?<![\w-])({'|'.join(words)})(?![\w-])", title)
    return [part for n, text in enumerate(pieces) for part in (_COLUMNS[text] if n % 2 else [text])]


def typeset(phrase: Phrase, text: Callable[[str], str], symbol: Callable[[Symbol], str]) -> str:
    return "".join(symbol(part) if isinstance(part, Symbol) else text(part) for part in phrase)
