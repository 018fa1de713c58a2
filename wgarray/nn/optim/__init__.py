"""Optimizers, gradient clipping and learning rate schedules.

A step writes each parameter in place, with one kernel.
"""

from wgarray.nn.optim import lr_scheduler
from wgarray.nn.optim._algorithms import SGD, Adam, AdamW, RMSprop
from wgarray.nn.optim._clipping import clip_grad_norm, clip_grad_value

__all__ = ["SGD", "Adam", "AdamW", "RMSprop", "clip_grad_norm", "clip_grad_value", "lr_scheduler"]
