"""Copies of one picture, found in time close to linear. Start at `search.py`."""
