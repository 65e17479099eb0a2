"""Unary, pairwise and inference, as a plain nn.Module."""

from jointseg.model.network import Model, Shape, model_name

__all__ = ["Model", "Shape", "model_name"]
