import csv
import io
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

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


SCORES = Table(
    "AP of w_vw; single is alone",
    ["class", "tested on", "w[a_<b>]", "w_vw", "single", "on pooled", "images"],
    [
        ["car", "a", 0.5, 0.7001, 0.7002, np.nan, 9],
        ["car", "b", -0.25, -0.5, None, Interval(0.75, -0.5, 1.0), 9],
        ["cow", "b", 0.1, 0.1, 0.1, 0.1, 9],
    ],
    best="row",
)


@pytest.mark.parametrize(
    ("best", "bold"),
    [("row", ["0.700", "0.700", "0.750"]), ("column", ["0.500", "0.700"]), (None, [])],
)
def test_the_best_scores_are_bold_with_their_ties(best, bold):
    table = replace(SCORES, best=best)
    assert re.findall(r"\\selectfont (.*?)}", table.to_latex()) == bold
    assert [b.text for b in ElementTree.fromstring(table._repr_html_()).iter("b")] == bold


def test_latex_has_the_papers_symbols_aligned_numbers_and_a_label():
    latex = SCORES.to_latex(label="tab:seen ap}%")
    assert r"\label{tab:seen-ap}" in latex
    assert r"\label{tab:ap-of-w-vw-single-is-alone}" in SCORES.to_latex()
    assert r"\begin{tabular}{llrrrrr}" in latex
    assert r"$\mathbf{w}_{\mbox{\scriptsize a\_\textless{}b\textgreater{}}}$ & " in latex
    assert r"$\mathrm{SVM}_{\mbox{\scriptsize one}}$ & on pooled & " in latex
    assert "car & b & $-$0.250 & $-$0.500 &  & " in latex
    assert r" &  &  &  &  & {\scriptsize $[-0.500, 1.000]$} &  \\" in latex


def test_a_long_latex_table_goes_on_under_the_same_number_and_label():
    rows = [[f"row {n}", Interval(0.5, 0.0, 1.0)] for n in range(45)]
    latex = Table("Runs", ["name", "gain"], rows).to_latex()
    floats = latex.split(r"\begin{table}")[1:]
    assert [each.count("\nrow ") for each in floats] == [20, 20, 5]
    assert all(f"\nrow {n} & " in latex for n in range(45))
    assert (latex.count(r"\label"), latex.count(r"\addtocounter{table}{-1}")) == (1, 2)


def test_a_gain_that_names_a_row_has_symbols_and_a_dataset_does_not():
    table = Table("Cases", ["gain", "dataset"], [["over pooled", "pooled"]])
    assert r"over $\mathrm{SVM}_{\mbox{\scriptsize all}}$ & pooled " in table.to_latex()
    assert table._repr_html_().count("<sub>") == 1


def test_html_is_short_and_keeps_names_as_text():
    page = ElementTree.fromstring(f"<div>{replace(TABLE, rows=TABLE.rows * 5)._repr_html_()}</div>")
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    assert len(rows) == 1 + 20
    assert rows[2] == ["a|b <i>", "-0.250 [-0.500, 0.125]", "3"]
    assert page.find("p").text.startswith("and 10 more")
    header = ElementTree.fromstring(SCORES._repr_html_()).find("tr")
    assert [sub.text for sub in header.iter("sub")] == ["a_<b>", "vw", "one"]


def test_flat_records_have_the_csvs_columns_and_plain_values():
    first, *_, undefined, empty = TABLE.records(flat=True)
    assert first == {"name": "=1+1", "gain": -0.25, "gain low": -0.5, "gain high": 0.125, "n": 3}
    assert list(undefined.values()) == ["undefined", None, None, None, 0]
    assert list(empty) == list(first)
