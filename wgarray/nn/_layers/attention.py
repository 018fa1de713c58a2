"""Attention, and the transformer's encoder."""

import copy
from collections.abc import Callable
from typing import Any

from wgarray._array.convert import stream_among, to_device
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

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"relu": relu, "gelu": gelu}


class MultiheadAttention(Module):
    """Projects a query, key and value, attends in `num_heads` slices, and projects the result.

    Each head is softmax(q @ k.T / sqrt(embed_dim / num_heads) + mask) @ v. `add_bias_kv` appends a
    learned key and value to each sequence, and `add_zero_attn` appends zeros. In training,
    `dropout` acts on the weights of the attention.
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
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.head_dim = head_width(embed_dim, num_heads)
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.dropout = checked_probability("dropout", dropout)
        self.add_zero_attn = add_zero_attn
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.batch_first = batch_first

        def parameter(is_needed: bool, *shape: int) -> Any:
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
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Any, Any]:
        """The output, shaped like the query, and the weights or None.

        In a mask, True hides a key, and a float is added to its score. A query that sees no key has
        weights of zero.

        Args:
            query: Of shape (L, N, embed_dim), or (N, L, embed_dim) with `batch_first`, or no N.
            key: Likewise, of length S and width kdim.
            value: Likewise, of length S and width vdim.
            key_padding_mask: Of shape (N, S).
            need_weights: If False, no array of L by S is made.
            attn_mask: Of shape (L, S) or (N * num_heads, L, S).
            average_attn_weights: Whether the weights are (N, L, S), or (N, num_heads, L, S).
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
    """Self-attention, and then a network of two linear layers at each position.

    Each of the two is a step x = norm(x + f(x)), or with `norm_first`, x = x + f(norm(x)).
    `activation` is "relu", "gelu" or a function. Shapes and masks are `MultiheadAttention`'s.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        common = {"bias": bias, "device": device, "dtype": dtype}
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
        src: Any,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Any:
        def attend(x: Any) -> Any:
            found = self.self_attn(
                x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal
            )
            return self.dropout1(found[0])

        def transform(x: Any) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = to_device(src, None, stream_among([self.self_attn.in_proj_weight]))
        for f, norm in (attend, self.norm1), (transform, self.norm2):
            x = x + f(norm(x)) if self.norm_first else norm(x + f(x))
        return x


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, which all start with its weights, and then any `norm`.

    `enable_nested_tensor` and `mask_check` choose among PyTorch's implementations, and change
    nothing here: the outputs at padded positions are always computed.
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
        src: Any,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Any:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        for layer in self.layers:
            src = layer(src, **masks, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
