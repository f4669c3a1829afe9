"""Which images a merge keeps, and in which split. Start at `settle.py`."""

from dpmbias.curation._merge_plan.entry import SPLITS, Entry
from dpmbias.curation._merge_plan.options import parse_group, parse_split
from dpmbias.curation._merge_plan.settle import settle

__all__ = ["SPLITS", "Entry", "parse_group", "parse_split", "settle"]
