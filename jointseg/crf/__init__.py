"""Inference in pairwise conditional random fields, on any graph. The manual is docs/crf.md.

E(x) = sum_i unary[i, x_i] + sum_e weights[e] * C[x[edges[0, e]], x[edges[1, e]]],    p(x) ~ exp(-E(x))
"""

from jointseg.crf.meanfield import mean_field
from jointseg.crf.propagation import belief_propagation
from jointseg.crf.results import Labelling, Marginals
from jointseg.crf.reweighted import trws

__all__ = ["Labelling", "Marginals", "belief_propagation", "mean_field", "trws"]
