"""An audit as one HTML page that needs no other file and no script."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dpmbias._table import Table
from dpmbias.data import ClassSpec
from dpmbias.metrics import Interval
from dpmbias.report._checks.coverage import TABLE as COVERAGE_TABLE, coverage_grid
from dpmbias.report._findings import Evidence, Finding, Picture, listed, points, signed, span
from dpmbias.report._summary import leaks_and_rest
from dpmbias.studies import is_clear


def render_page(
    findings: Sequence[Finding], evidence: Sequence[Evidence], record: Mapping[str, Any]
) -> str:
    pages = Environment(
        loader=PackageLoader("dpmbias.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "address": _address,
        "is_clear": is_clear,
        "listed": listed,
        "points": points,
        "range_in": _range_in,
        "signed": signed,
        "span": span,
    }
    pages.tests["interval"] = lambda cell: isinstance(cell, Interval)
    pages.tests["missing"] = _missing
    tables = {item.name: item.table for item in evidence}
    coverage = tables.get(COVERAGE_TABLE)
    leaks, rest = leaks_and_rest(finding for finding in findings if finding.summary)
    others = [finding for finding in findings if finding.kind != "recommendation"]
    question_of = {item.name: item.question for item in evidence}
    return pages.get_template("page.html").render(
        record=record,
        classes=[ClassSpec.parse(spec).name for spec in record["classes"]],
        advice=next((finding for finding in findings if finding.kind == "recommendation"), None),
        leaks=leaks,
        coverage=coverage_grid(coverage.records()) if coverage else {},
        summary=rest,
        findings={q: [f for f in others if question_of[f.evidence] == q] for q in range(6)},
        evidence={q: [item for item in evidence if item.question == q] for q in range(6)},
    )


def _missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, Interval) and math.isnan(sum(cell)))


def _address(picture: Picture) -> str:
    return f"data:image/{picture.format};base64,{base64.b64encode(picture.content).decode()}"


def _range_in(cell: Interval, table: Table, column: int) -> Interval:
    """A cell's position, from 0 to 1, on a scale that holds its whole column."""
    cells = (row[column] for row in table.rows)
    top = max(1.0, *(other.high for other in cells if isinstance(other, Interval)))
    return Interval(*(number / top for number in cell))
