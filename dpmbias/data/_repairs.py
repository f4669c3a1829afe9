"""The account of what was repaired, guessed or skipped while a dataset was read."""

from dataclasses import dataclass, field

from dpmbias._errors import InputError

_EXAMPLES = 3


class StrictError(InputError):
    """A repair was needed, and strict reading allows none."""


@dataclass
class Note:
    """One kind of event, how often it happened, and the first few places."""

    kind: str
    is_repair: bool
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        more = "; ..." if self.count > len(self.examples) else ""
        return f"{self.kind}: {self.count} ({'; '.join(self.examples)}{more})"


class Notes:
    """Collects notes by kind. Paths in them are given from `root`."""

    def __init__(self, root: str = "", *, strict: bool = False) -> None:
        self._root = root
        self._strict = strict
        self._by_kind: dict[str, Note] = {}

    def repair(self, kind: str, where: str) -> None:
        """Record a fault in the data that was mended or left out; an error when strict."""
        if self._strict:
            raise StrictError(
                f"{printable(where)}: strict reading allows no repair. Without it: {kind}"
            )
        self._add(kind, where, is_repair=True)

    def notice(self, kind: str, where: str) -> None:
        """Record something that the user should know, though the data is not at fault."""
        self._add(kind, where, is_repair=False)

    def repairs_first(self) -> list[Note]:
        return sorted(self._by_kind.values(), key=lambda note: not note.is_repair)

    def _add(self, kind: str, where: str, *, is_repair: bool) -> None:
        note = self._by_kind.get(kind) or self._by_kind.setdefault(kind, Note(kind, is_repair))
        note.count += 1
        if len(note.examples) < _EXAMPLES:
            where = printable(where.replace(self._root, "") if len(self._root) > 1 else where)
            if where not in note.examples:
                note.examples.append(where)


def printable(text: str, *, limit: int = 300) -> str:
    """Users' text made safe for a terminal: no control characters, and not too long."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." if len(text) > limit else shown
