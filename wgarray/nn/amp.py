"""Training in half precision.

Cast the model with `model.half()`. Optimizers then keep float32 master weights and state, and a
`GradScaler` keeps small gradients from rounding to zero.
"""

from wgarray.nn.optim._scaler import GradScaler

__all__ = ["GradScaler"]
