"""Unary, pairwise and inference, as a plain nn.Module."""

from jointseg.model.network import Model, Shape
from jointseg.model.trained import NodeLabels, Trained

__all__ = ["Model", "NodeLabels", "Shape", "Trained"]
