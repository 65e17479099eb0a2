"""Superpixels, and which of them touch."""

from jointseg.superpixels.segment import quickshift

__all__ = ["quickshift"]
