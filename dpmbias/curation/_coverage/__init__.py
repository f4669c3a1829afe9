"""The one rule that turns detections into label coverage, box conventions and fixes.

It does not ask who made the detections. Start at `rule.py`; docs/completion.md explains it.
"""
