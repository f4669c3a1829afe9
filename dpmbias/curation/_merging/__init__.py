"""Several datasets as one. Start at `merge.py`; `_merge_plan` beside this chooses the images."""
