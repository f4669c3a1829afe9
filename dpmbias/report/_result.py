"""What an audit returns, and the files that it writes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dpmbias._errors import InputError
from dpmbias._files import PathLike, check_writable, json_values, write_text
from dpmbias._table import Table, table_records, write_csv_files
from dpmbias.report._findings import Evidence, Finding
from dpmbias.report._page import render_page

FORMAT_VERSION = 1

_KIND = "audit"
_HEAD_BYTES = 200


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` found.

    Attributes
    ----------
    findings : every `Finding`; `summary` has the first few, and `tables` their evidence.
    record : how it was run: datasets, classes, seed and versions.
    """

    findings: list[Finding]
    record: dict[str, Any]
    _evidence: list[Evidence] = field(repr=False)

    @property
    def summary(self) -> list[Finding]:
        """The few findings that open the report."""
        return [finding for finding in self.findings if finding.summary]

    @property
    def tables(self) -> dict[str, Table]:
        """The evidence, by the name that a finding gives."""
        return {item.name: item.table for item in self._evidence if item.table is not None}

    def to_dict(self) -> dict[str, Any]:
        """The content of the JSON file."""
        tables = table_records(self.tables)
        findings = [vars(finding) for finding in self.findings]
        head = {"format_version": FORMAT_VERSION, "kind": _KIND}
        return json_values({**head, "findings": findings, **self.record, "tables": tables})

    def to_html(self) -> str:
        """The report as one page, with its pictures inside it."""
        return render_page(self.findings, self._evidence, self.record)

    def save(self, path: PathLike) -> None:
        """Write the page to `path`, and the JSON beside it under the same name."""
        check_report_path(path)
        write_text(path, self.to_html())
        write_text(json_path(path), json.dumps(self.to_dict(), indent=2) + "\n")

    def save_csv(self, folder: PathLike) -> None:
        """Write one NAME.csv per table."""
        write_csv_files(self.tables, folder)


def json_path(page: PathLike) -> Path:
    return Path(page).with_suffix(".json")


def check_report_path(page: PathLike) -> None:
    """Refuse a page that can't be written, or whose JSON would replace some other file."""
    if Path(page).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the report's file name must end in .html")
    beside = json_path(page)
    check_writable(page)
    check_writable(beside)
    if beside.exists() and not _is_audit(beside):
        raise InputError(
            f"{beside}: is not an earlier audit, and would be replaced; choose another name"
        )


def _is_audit(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return not head or f'"kind": "{_KIND}"'.encode() in head
