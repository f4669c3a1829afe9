import csv
import io
import json

import numpy as np
import pytest

from dpmbias._table import Table
from dpmbias.metrics import Interval
from dpmbias.studies import StudyResult

NAMES = ["=1+1", "a|b <i>", "50% & $x_1$ \\ {y}", "[two]\nlines"]
TABLE = Table(
    "λ and Δ",
    ["name", "gain", "n"],
    [
        *([name, Interval(-0.25, -0.5, 0.125), 3] for name in NAMES),
        ["undefined", Interval(np.nan, np.nan, np.nan), np.int64(0)],
        ["empty", None, None],
    ],
)


def test_csv_spreads_intervals_and_defuses_formulas():
    header, *rows = csv.reader(io.StringIO(TABLE.to_csv()))
    assert header == ["name", "gain", "gain low", "gain high", "n"]
    assert rows[0] == ["'=1+1", "-0.25", "-0.5", "0.125", "3"]
    assert [row[0] for row in rows[1:4]] == NAMES[1:]
    assert rows[4:] == [["undefined", "", "", "", "0"], ["empty", "", "", "", ""]]


def test_markdown_keeps_names_as_text():
    lines = TABLE.to_markdown().splitlines()
    assert len(lines) == 4 + len(TABLE.rows)
    assert lines[5] == r"| a\|b \<i\> | -0.250 [-0.500, 0.125] | 3 |"
    assert lines[7].startswith(r"| \[two\] lines |")


def test_latex_keeps_names_as_text():
    latex = TABLE.to_latex()
    assert r"50\% \& \$x\_1\$ \textbackslash{} \{y\} & " in latex
    assert "\n{[}two{]} lines & " in latex
    assert r"\caption{$\lambda$ and $\Delta$}" in latex


def test_a_saved_result_is_strict_json_with_a_version(tmp_path):
    StudyResult("unseen", "detect", {"gain": TABLE}, ["Found."], {"seed": 3}).save(tmp_path)
    written = {path.name for path in tmp_path.iterdir()}
    assert written == {"results.json", "results.md", "results.tex", "gain.csv"}
    saved = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert (saved["format_version"], saved["seed"]) == (1, 3)
    rows = saved["tables"]["gain"]["rows"]
    assert rows[0]["gain"] == {"value": -0.25, "low": -0.5, "high": 0.125}
    assert rows[4]["gain"]["value"] is None
