"""The revision of each kind of model's training recipe. A study reuses only that recipe's work.

Raise a number with any change that gives other weights or predictions for the same data, settings
and seed. tests/studies/test_recipes.py notices the usual ones.
"""

RECIPE_REVISIONS = {"detect": 2, "classify": 1}
