"""Detections that a model made elsewhere, laid on a dataset. Start at `load.py`."""
