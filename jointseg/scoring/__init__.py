"""Folds, metrics and drawing."""
