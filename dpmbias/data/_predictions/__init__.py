"""Detections that a model made elsewhere, laid on a dataset. Start at `load.py`.

`files.py` reads what a file states. `reading.py` decides what it leaves open.
"""
