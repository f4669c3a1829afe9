"""What a study returns, and the files that it writes."""

import json
import platform
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from dpmbias._files import PathLike, json_values, write_text
from dpmbias._table import Table, escape_markdown, table_records, write_csv_files
from dpmbias._version import __version__
from dpmbias.studies._dataset_classifier import Retrieval
from dpmbias.studies._engine.records import Outcome, Trial

FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "pillow", "opencv-python-headless")


@dataclass(frozen=True, eq=False)
class StudyResult:
    """What a study found. Its figures are drawn from `outcomes` and `retrieval`.

    Attributes
    ----------
    kind, task, tables, findings : which study; each `Table` by name; the result in sentences.
    record : the settings, seed, versions, datasets and models.
    outcomes, retrieval : each model's answers on each test set; the images of a "name" study.
    """

    kind: str
    task: str
    tables: dict[str, Table]
    findings: list[str]
    record: dict[str, Any]
    outcomes: dict[Trial, Outcome] = field(default_factory=dict, repr=False)
    retrieval: Retrieval | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The content of results.json."""
        tables = table_records(self.tables)
        head = {"format_version": FORMAT_VERSION, "kind": self.kind, "task": self.task}
        return json_values({**head, "findings": self.findings, "tables": tables, **self.record})

    def to_markdown(self) -> str:
        findings = "".join(f"- {escape_markdown(finding)}\n" for finding in self.findings)
        tables = (table.to_markdown() for table in self.tables.values())
        return "\n".join([f"# Study: {self.kind}\n", findings, *tables])

    def save(self, folder: PathLike) -> None:
        """Write results.json, results.md, results.tex and one NAME.csv per table."""
        write_csv_files(self.tables, folder)
        latex = "\n".join(table.to_latex() for table in self.tables.values())
        write_text(Path(folder, "results.tex"), latex)
        write_text(Path(folder, "results.md"), self.to_markdown())
        write_text(Path(folder, "results.json"), json.dumps(self.to_dict(), indent=2) + "\n")


def versions() -> dict[str, str | None]:
    """The versions that a result can depend on."""
    libraries = {name: _installed(name) for name in _LIBRARIES}
    return {"dpmbias": __version__, "python": platform.python_version(), **libraries}


def _installed(library: str) -> str | None:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
