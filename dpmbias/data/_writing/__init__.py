"""Datasets and predictions, written for other tools."""
