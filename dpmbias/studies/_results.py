"""What a study returns, and the files that it writes."""

import html
import json
import logging
import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from dpmbias._errors import InputError, on_command_line
from dpmbias._files import (
    PathLike,
    atomic_texts,
    check_replaceable,
    check_writable_folder,
    json_values,
    reason_to_keep,
)
from dpmbias._params import check_path
from dpmbias._table import Table, csv_files, escape_markdown, table_records
from dpmbias._version import __version__
from dpmbias.data import unused_name
from dpmbias.features import vector_path
from dpmbias.studies._dataset_classifier import Retrieval
from dpmbias.studies._engine.records import Outcome, Trial

FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "pillow", "opencv-python-headless")
_TABLE_FILES = {  # the names that the tables of each kind of study may have
    "seen": "ap|gain|cases|reach",
    "unseen": "ap|gain|cases|accuracy|likeness",
    "cross": "ap|drop",
    "name": r"bias|own-bias|pools|classifier|confusion-\d|misnamed",
    "adapt": "pairs|several_sources|source_size|runs",
}
_FIGURE = re.compile(
    r"(gains|ap|bias|confusion|misnamed|pairs|source_size"
    r"|(detections|template_pairs|templates|unique|weights|retrieved|precision_recall)-.*)"
    r"\.(png|pdf)|captions\.md"
)
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StudyResult:
    """What a study found. Its figures are drawn from `outcomes` and `retrieval`.

    Attributes
    ----------
    kind, task : str
        Which study it was, and "detect" or "classify".
    tables : dict of str to Table
        The results, by name.
    findings : list of str
        The results in sentences.
    record : dict
        The settings, seed, versions, datasets and models.
    outcomes : dict
        By (class, sources, method, weights, test), its `model`, test `dataset` and `ap`.
    retrieval : Retrieval or None
        The images and scores of the study "name".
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
        """The content of results.md."""
        findings = "".join(f"- {escape_markdown(finding)}\n" for finding in self.findings)
        tables = (table.to_markdown() for table in self.tables.values())
        return "\n".join([f"# Study: {self.kind}\n", findings, *tables])

    def _repr_html_(self) -> str:
        """The findings and the first table, for a notebook."""
        findings = "".join(f"<li>{html.escape(finding)}</li>" for finding in self.findings)
        tables = list(self.tables.values())
        first = tables[0]._repr_html_() if tables else ""
        names = ", ".join(f"<code>{html.escape(name)}</code>" for name in self.tables)
        title = html.escape(f"Study: {self.kind} ({self.task})")
        return f"<div><p><b>{title}</b></p><ul>{findings}</ul>{first}<p>Tables: {names}</p></div>"

    def save(self, folder: PathLike) -> None:
        """Write results.json, results.md, results.tex and one NAME.csv per table.

        Parameters
        ----------
        folder : str or Path
            The tables and figures of another result there, or edited ones, are first moved to
            `earlier/`. Any other file that is in the way is an error.
        """
        check_path("folder", folder)
        document = json.dumps(self.to_dict(), indent=2) + "\n"
        latex = "\n".join(
            table.to_latex(label=f"tab:{self.kind}-{name}") for name, table in self.tables.items()
        )
        texts = {
            Path(folder, "results.json"): document,
            Path(folder, "results.md"): self.to_markdown(),
            Path(folder, "results.tex"): latex,
            **csv_files(self.tables, folder),
        }
        check_writable_folder(folder)
        earlier = _earlier_result(Path(folder))
        for path in texts:
            if path not in earlier.files:
                check_replaceable(path, "study")
        is_edited = any(reason_to_keep(path, _kind_of_file(path)) for path in earlier.files)
        with atomic_texts(texts, kind="study"):
            if earlier.files and (is_edited or earlier.document != document):
                _move_aside(earlier, Path(folder))


class _EarlierResult(NamedTuple):
    """The study whose results a folder holds: its kind, the text of results.json, and its files."""

    kind: str
    document: str
    files: list[Path]


def check_results_folder(folder: PathLike, kind: str) -> None:
    """Refuse a folder that can't be written, or where a study would replace some other file."""
    check_writable_folder(folder)
    texts = re.compile(rf"results\.(json|md|tex)|({_TABLE_FILES[kind]})\.csv")
    earlier = _earlier_result(Path(folder))
    for path in sorted(Path(folder).glob("*")):
        is_figure = on_command_line() and _FIGURE.fullmatch(path.name)  # Python draws none.
        if (is_figure or texts.fullmatch(path.name)) and path not in earlier.files:
            check_replaceable(path, _kind_of_file(path))


def _kind_of_file(path: Path) -> str:
    return "figure" if _FIGURE.fullmatch(path.name) else "study"


def _earlier_result(folder: Path) -> _EarlierResult:
    try:
        document = (folder / "results.json").read_text(encoding="utf-8")
        earlier = json.loads(document)
        kind = re.sub(r"\W", "_", earlier["kind"])
        names = {"results.md", "results.tex", *(f"{table}.csv" for table in earlier["tables"])}
        found = [name for name in os.listdir(folder) if name in names or _FIGURE.fullmatch(name)]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return _EarlierResult("", "", [])
    return _EarlierResult(kind, document, [folder / name for name in (*found, "results.json")])


def _move_aside(earlier: _EarlierResult, folder: Path) -> None:
    """Left in place, its files would be replaced, or pass for a part of the new result."""
    try:
        taken = {path.name: 1 for path in folder.glob("earlier/*")}
        target = folder / "earlier" / unused_name(earlier.kind, taken)
        target.mkdir(parents=True)
        for path in earlier.files:
            path.rename(target / path.name)
    except OSError as error:
        raise InputError(f"{folder}: its earlier results can't be moved: {error}") from error
    _log.warning(
        "%s held the results of another study, or edited ones; they are now in %s", folder, target
    )


def versions() -> dict[str, str | None]:
    """The versions that a result can depend on, and the kernels' vector path."""
    found: dict[str, str | None] = {"dpmbias": __version__, "vector_path": vector_path()}
    found |= {"python": platform.python_version(), **dict.fromkeys(_LIBRARIES)}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
