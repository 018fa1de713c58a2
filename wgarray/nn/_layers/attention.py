"""Multi-head attention and the transformer's encoder."""

from __future__ import annotations

import copy
from collections.abc import (
    Callable,
)
from typing import Any

from wgarray._array.convert import stream_among, to_device
from wgarray._array.ndarray import ndarray
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import DTypeLike
from wgarray.nn import init
from wgarray.nn._functions.activations import gelu, relu
from wgarray.nn._functions.dropout import checked_probability
from wgarray.nn._functions.multihead_attention import head_width, multi_head_attention_forward
from wgarray.nn._layers.activations import Dropout
from wgarray.nn._layers.containers import ModuleList
from wgarray.nn._layers.linear import Linear
from wgarray.nn._layers.normalization import LayerNorm
from wgarray.nn._layers.parameters import new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module

_ACTIVATIONS: dict[str, Callable[[ndarray], ndarray]] = {"relu": relu, "gelu": gelu}


class MultiheadAttention(Module):
    """Attention with several heads: `output, weights = layer(query, key, value)`.

    The three inputs are projected and split into heads. The heads' results are joined and projected
    again. `forward` describes the masks. Each head computes:

        softmax(q @ k.T / sqrt(embed_dim / num_heads) + mask) @ v

    Args:
        embed_dim: The number of features of the query and of the output.
        num_heads: The number of heads, which must divide `embed_dim`.
        dropout: The probability of dropout on the attention weights, in training.
        bias: Whether the projections have biases.
        add_bias_kv: Whether to append a learned key and value to each sequence.
        add_zero_attn: Whether to append a key and a value of zeros to each sequence.
        kdim: The number of features of the key, by default `embed_dim`.
        vdim: The number of features of the value, by default `embed_dim`.
        batch_first: Whether the inputs and the output have N as their first axis.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        query, output: (L, N, embed_dim). Without a batch, no array has the axis N.
        key: (S, N, kdim).
        value: (S, N, vdim).
        weights: (N, L, S).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> x = np.ones((2, 3, 4), "float32")
    >>> output, weights = nn.MultiheadAttention(4, num_heads=2, batch_first=True)(x, x, x)
    >>> output.shape, weights.shape
    ((2, 3, 4), (2, 3, 3))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.head_dim = head_width(embed_dim, num_heads)
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.dropout = checked_probability("dropout", dropout)
        self.add_zero_attn = add_zero_attn
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.batch_first = batch_first

        def parameter(is_needed: bool, *shape: int) -> ndarray | Any:
            return new_parameter(shape, device, dtype) if is_needed else None

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(is_packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not is_packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not is_packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not is_packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        for x in self.parameters(recurse=False):
            if x.ndim > 1:
                (init.xavier_uniform_ if x.ndim == 2 else init.xavier_normal_)(x)
        if bias:
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: ndarray,
        key: ndarray,
        value: ndarray,
        key_padding_mask: ndarray | None = None,
        need_weights: bool = True,
        attn_mask: ndarray | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[ndarray, ndarray | Any]:
        """Return the output, and the attention weights or None.

        In a mask, True hides a key, and a float is added to its score. A query that sees no key has
        weights of zero.

        Args:
            query: An array of shape (L, N, embed_dim), or (N, L, embed_dim) with `batch_first`, or
                (L, embed_dim).
            key: An array laid out like the query, with S tokens and `kdim` features.
            value: An array laid out like the query, with S tokens and `vdim` features.
            key_padding_mask: A mask of shape (N, S), which applies to every query.
            need_weights: Whether to return the weights. If not, long sequences need no array of L
                by S.
            attn_mask: A mask of shape (L, S) or (N * num_heads, L, S).
            average_attn_weights: Whether the weights are averaged to (N, L, S), rather than left as
                (N, num_heads, L, S).
            is_causal: Whether to hide the keys after each query, besides what the masks hide.
        """
        heads, weights = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            out_proj_weight=None,  # the layer is called instead, as it may have been quantized
            out_proj_bias=None,
            training=self.training,
            key_padding_mask=key_padding_mask,
            need_weights=need_weights,
            attn_mask=attn_mask,
            use_separate_proj_weight=self.in_proj_weight is None,
            q_proj_weight=self.q_proj_weight,
            k_proj_weight=self.k_proj_weight,
            v_proj_weight=self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
            batch_first=self.batch_first,
        )
        return self.out_proj(heads), weights

    def extra_repr(self) -> str:
        sizes = format_settings(
            self, "embed_dim num_heads", kdim=self.embed_dim, vdim=self.embed_dim
        )
        return comma_separated(
            *sizes, *format_settings(self, dropout=0, add_zero_attn=False, batch_first=False)
        )


class TransformerEncoderLayer(Module):
    """A transformer block: self-attention, and then two linear layers applied to each token.

    Each of the two halves is a residual step x = norm(x + f(x)), or with `norm_first`, x = x +
    f(norm(x)). The masks of a call are those of `MultiheadAttention.forward`.

    Args:
        d_model: The number of features of a token.
        nhead: The number of attention heads, which must divide `d_model`.
        dim_feedforward: The number of features between the two linear layers.
        dropout: The probability of each dropout in the block, in training.
        activation: What to apply between the linear layers: "relu", "gelu" or a function.
        layer_norm_eps: The `eps` of both `LayerNorm` layers.
        batch_first: Whether the input and the output have N as their first axis.
        norm_first: Whether to normalise before each half, rather than after it.
        bias: Whether the linear layers and the norms have biases.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        src, output: (L, N, d_model) or (L, d_model).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> block = nn.TransformerEncoderLayer(4, nhead=2, dim_feedforward=3, batch_first=True)
    >>> block.eval()(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 4)
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[ndarray], ndarray] = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        common: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **common
        )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **common)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **common)
        self.dropout1 = Dropout(dropout)
        self.dropout2 = Dropout(dropout)
        self.activation = activation if callable(activation) else _ACTIVATIONS[activation]

    def forward(
        self,
        src: ndarray,
        src_mask: ndarray | None = None,
        src_key_padding_mask: ndarray | None = None,
        is_causal: bool = False,
    ) -> ndarray:
        def attend(x: ndarray) -> ndarray:
            found = self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )
            return self.dropout1(found[0])

        def transform(x: ndarray) -> ndarray:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = to_device(src, None, stream_among([self.self_attn.in_proj_weight]))
        for f, norm in (attend, self.norm1), (transform, self.norm2):
            x = x + f(norm(x)) if self.norm_first else norm(x + f(x))
        return x


class TransformerEncoder(Module):
    """A stack of copies of a transformer block, which all start with its weights.

    Each block is given the masks of the call. The outputs at padded positions are always computed.

    Args:
        encoder_layer: The block to copy, such as a `TransformerEncoderLayer`.
        num_layers: The number of copies.
        norm: A module to apply after the last block.
        enable_nested_tensor: Ignored. In PyTorch it chooses an implementation.
        mask_check: Ignored, likewise.

    Shapes:
        src, output: Those of `encoder_layer`.

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> block = nn.TransformerEncoderLayer(4, nhead=2, dim_feedforward=3, batch_first=True)
    >>> nn.TransformerEncoder(block, num_layers=2).eval()(np.ones((2, 3, 4), "float32")).shape
    (2, 3, 4)
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        require_at_least(1, num_layers=num_layers)
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(
        self,
        src: ndarray,
        mask: ndarray | None = None,
        src_key_padding_mask: ndarray | None = None,
        is_causal: bool | None = None,
    ) -> ndarray:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        for layer in self.layers:
            src = layer(src, **masks, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
