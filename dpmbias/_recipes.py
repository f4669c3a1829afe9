"""The revision of each kind of model's training recipe. Only that recipe's stored work is reused.

Raise a number with any change that gives other weights or predictions for the same data, settings
and seed. tests/studies/test_recipes.py notices the usual ones.
"""

RECIPE_REVISIONS = {"detect": 4, "classify": 1}
