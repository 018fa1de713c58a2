"""The affine map, and the look-up table."""

from typing import Any, Self

from wgarray._numpy.creation.from_data import asarray
from wgarray.nn import init
from wgarray.nn._functions.embedding import checked_padding_idx, embedding, require_plain_lookup
from wgarray.nn._functions.linear import linear
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module, Parameter


class Linear(Module):
    """y = x @ weight.T + bias, with weight of shape (out_features, in_features).

    Both start uniform within 1 / sqrt(in_features). The dtype defaults to float32.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        require_at_least(0, in_features=in_features, out_features=out_features)
        self.in_features = in_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.bias = new_parameter(out_features, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        init_uniform(self.in_features, self.weight, self.bias)

    def forward(self, input: Any) -> Any:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, "in_features out_features"), f"bias={self.bias is not None}"
        )


class Embedding(Module):
    """y = weight[indices], with a standard normal weight of shape (num_embeddings, embedding_dim).

    The row `padding_idx` starts as zeros and gets no gradient. A negative index raises, as one too
    large does; see `functional.embedding`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Any = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        require_at_least(0, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        require_plain_lookup(max_norm, sparse)
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = checked_padding_idx(padding_idx, num_embeddings)
        self.scale_grad_by_freq = scale_grad_by_freq
        shape = (num_embeddings, embedding_dim)
        if _weight is None:
            self.weight = new_parameter(shape, device, dtype)
            self.reset_parameters()
        else:
            self.weight = Parameter(asarray(_weight, dtype, device=device))
            if self.weight.shape != shape:
                raise ValueError(f"the weight must have shape {shape}, not {self.weight.shape}")
        if _freeze:
            self.freeze()

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """One that holds a copy of a matrix. The other arguments start from `padding_idx`."""
        weight = asarray(embeddings)
        if weight.ndim != 2:
            raise ValueError(f"embeddings must be a matrix, not of shape {weight.shape}")
        return cls(*weight.shape, *args, **kwargs | {"_weight": weight, "_freeze": freeze})

    def reset_parameters(self) -> None:
        """Start the layer afresh, with values as for a new one."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0

    def forward(self, input: Any) -> Any:
        averaged = self.scale_grad_by_freq
        return embedding(input, self.weight, self.padding_idx, scale_grad_by_freq=averaged)

    def extra_repr(self) -> str:
        changed = format_settings(self, padding_idx=None, scale_grad_by_freq=False)
        return comma_separated(self.num_embeddings, self.embedding_dim, *changed)
