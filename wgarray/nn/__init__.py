"""Neural networks, with PyTorch's names and weight layouts, trained through `wgarray.grad`."""

from wgarray._names import migrate_pickles as _migrate_pickles
from wgarray._names import publish as _publish
from wgarray.nn import amp, functional, init, losses, optim
from wgarray.nn._batches import batches
from wgarray.nn._checkpoints import load, save
from wgarray.nn._export import export_onnx
from wgarray.nn._functions.quantization import Quantized, dequantize, quantize
from wgarray.nn._layers.activations import (
    GELU,
    Dropout,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from wgarray.nn._layers.attention import (
    MultiheadAttention,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from wgarray.nn._layers.containers import Identity, ModuleDict, ModuleList, Sequential
from wgarray.nn._layers.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from wgarray.nn._layers.linear import Embedding, Linear
from wgarray.nn._layers.losses import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from wgarray.nn._layers.normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from wgarray.nn._layers.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from wgarray.nn._layers.quantized import QuantizedLinear, quantize_model
from wgarray.nn._layers.recurrent import GRU, LSTM, GRUCell, LSTMCell
from wgarray.nn._layers.shapes import Flatten, Upsample
from wgarray.nn._module import Module, Parameter
from wgarray.nn._rng import get_rng_state, manual_seed, set_rng_state

__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GroupNorm",
    "HuberLoss",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "Parameter",
    "Quantized",
    "QuantizedLinear",
    "RMSNorm",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Tanh",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Upsample",
    "amp",
    "batches",
    "dequantize",
    "export_onnx",
    "functional",
    "get_rng_state",
    "init",
    "load",
    "losses",
    "manual_seed",
    "optim",
    "quantize",
    "quantize_model",
    "save",
    "set_rng_state",
]

_publish(__name__, *(x.__name__ for x in (functional, amp, optim, optim.lr_scheduler)))
_migrate_pickles("wgarray.nn._layers.activations", _AlongAxis=Softmax, _InPlace=ReLU)
_migrate_pickles("wgarray.nn._layers.containers", _Series=ModuleList)
_migrate_pickles("wgarray.nn._layers.convolution", _Filter=Conv1d)
_migrate_pickles("wgarray.nn._layers.shaping", Flatten=Flatten, Upsample=Upsample)
_migrate_pickles("wgarray.nn._quantized", QuantizedLinear=QuantizedLinear)
