"""Loss functions.

Each takes a `reduction`: "mean" or "sum" for a scalar, or "none" for the separate losses.
"""

from wgarray.nn._functions.classification_losses import cross_entropy, nll_loss
from wgarray.nn._functions.elementwise_losses import (
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
]
