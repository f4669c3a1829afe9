"""What a check and an audit return, and the files that they write."""

import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from dpmbias._errors import InputError
from dpmbias._files import PathLike, check_writable, check_writable_folder, json_values, write_texts
from dpmbias._table import Table, table_records, write_csv_files
from dpmbias.curation import Fix, write_fixes
from dpmbias.report._findings import Evidence, Finding
from dpmbias.report._summary import KINDS, LEVELS

FORMAT_VERSION = 1
_HEAD_BYTES = 200  # of a JSON file, within which its kind is stated
# The names that tables may have. A second class's end in -2, and so on.
_TABLE_FILES = (
    "box-conventions",
    "boxes",
    "class-names",
    "classes",
    "contributions",
    "controls",
    "cost",
    "cues",
    "datasets",
    "duplicates",
    "gains",
    "label-coverage",
    "leaks",
    "merging",
    "misplaced-boxes",
    "missing-labels",
    "naming",
    "predicted-missing-labels",
    "predictions",
    "reach",
    "repairs",
    "shared-labels",
    "similar",
    "typical",
    "ways-to-merge",
    "wrong-classes",
)


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` found.

    Attributes
    ----------
    findings : list of Finding
        The worst first. `summary` has a few of them, and `tables` their evidence.
    record : dict
        How it was run: datasets, classes, seed and versions.
    """

    _KIND = "check"
    _FINDINGS: ClassVar[Collection[str]] = KINDS

    findings: list[Finding]
    record: dict[str, Any]
    _evidence: list[Evidence] = field(repr=False)
    _fixes: Sequence[Fix] = field(default=(), repr=False)

    @property
    def summary(self) -> list[Finding]:
        """The few findings that open the report."""
        return [finding for finding in self.findings if finding.summary]

    @property
    def tables(self) -> dict[str, Table]:
        """The evidence, by the name that a finding gives."""
        return {item.name: item.table for item in self._evidence if item.table is not None}

    def fails(self, *conditions: str) -> bool:
        """Whether any finding is of one of these levels or worse, or a fault of these kinds.

        Parameters
        ----------
        *conditions : str
            Levels, such as "warning", or kinds, such as "duplicates-across-splits".
        """
        wanted = parse_conditions(conditions, self._FINDINGS)
        worst = max((LEVELS.index(level) for level in wanted if level in LEVELS), default=-1)
        return any(
            LEVELS.index(f.level) <= worst or (f.kind in wanted and f.level != "fine")
            for f in self.findings
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of the JSON file."""
        tables = table_records(self.tables)
        findings = [vars(finding) for finding in self.findings]
        head = {"format_version": FORMAT_VERSION, "kind": self._KIND}
        return json_values({**head, "findings": findings, **self.record, "tables": tables})

    def save_csv(self, folder: PathLike) -> None:
        """Write one NAME.csv per table.

        Parameters
        ----------
        folder : str or Path
            Where to write.
        """
        write_csv_files(self.tables, folder)

    def save_fixes(self, path: PathLike) -> int:
        """Write the proposed changes as a CSV file for `merge`, and return how many there are.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        write_fixes(path, self._fixes)
        return len(self._fixes)


@dataclass(frozen=True, eq=False)
class Audit(Check):
    """What `audit` found.

    Attributes
    ----------
    findings : list of Finding
        As in `Check`.
    record : dict
        How it was run, its "headline", and its "recommendation".
    """

    _KIND = "audit"
    _FINDINGS = (*KINDS, "label coverage")

    def to_html(self) -> str:
        """The report as one page, with its pictures inside it."""
        from dpmbias.report._page import render_page  # Slow, and not needed by `check`.

        return render_page(self.findings, self._evidence, self.record)

    def save(self, path: PathLike) -> None:
        """Write the page to `path`, and the JSON beside it under the same name.

        Parameters
        ----------
        path : str or Path
            A name that ends in .html.
        """
        check_report_path(path)
        document = json.dumps(self.to_dict(), indent=2) + "\n"
        write_texts({Path(path): self.to_html(), json_path(path): document}, kind="audit")


def parse_conditions(conditions: Sequence[str], kinds: Collection[str] = KINDS) -> set[str]:
    """Levels and kinds of finding. A hyphen may stand for a space."""
    wanted = {re.sub(r"[-_]", " ", condition).lower() for condition in conditions}
    if unknown := sorted(wanted - {*LEVELS[:-1], *kinds}):
        raise InputError(
            f"can't fail on {unknown[0]!r}; the levels are {', '.join(LEVELS[:-1])}, "
            f"and the kinds are {', '.join(kinds)}"
        )
    return wanted


def json_path(page: PathLike) -> Path:
    return Path(page).with_suffix(".json")


def check_report_path(page: PathLike) -> None:
    """Refuse a page that can't be written, or whose JSON would replace some other file."""
    if Path(page).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the report's file name must end in .html")
    beside = json_path(page)
    if os.path.isfile(beside) and not _is_audit(beside):
        raise InputError(
            f"{beside}: is not an earlier audit, and would be replaced; choose another name"
        )
    check_writable(page, kind="audit")
    check_writable(beside, kind="audit")


def check_tables_folder(folder: PathLike) -> None:
    """Refuse a folder that `save_csv` can't write to, or where it would replace some other file."""
    endings = ("", "-[0-9]", "-[0-9][0-9]")
    patterns = [f"{name}{ending}.csv" for name in _TABLE_FILES for ending in endings]
    check_writable_folder(folder, dict.fromkeys(patterns, "table"))


def _is_audit(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return not head or b'"kind": "audit"' in head
