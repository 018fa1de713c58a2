"""The fully connected layer and the embedding table."""

from __future__ import annotations

from typing import Any, Self

from wgarray._array.ndarray import ndarray
from wgarray._numpy.creation.from_data import asarray
from wgarray._runtime.adapters import DeviceLike
from wgarray._types import ArrayLike, DTypeLike
from wgarray.nn import init
from wgarray.nn._functions.embedding import checked_padding_idx, embedding, require_plain_lookup
from wgarray.nn._functions.linear import linear
from wgarray.nn._layers.parameters import init_uniform, new_parameter, require_at_least
from wgarray.nn._layers.reprs import comma_separated, format_settings
from wgarray.nn._module import Module, Parameter


class Linear(Module):
    """A fully connected layer: y = x @ weight.T + bias.

    The parameters start uniform within 1 / sqrt(in_features) of zero.

    Args:
        in_features: The length of the input's last axis.
        out_features: The length of the output's last axis.
        bias: Whether to add a bias. If not, the attribute `bias` is None.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: (..., in_features).
        output: (..., out_features).
        weight: (out_features, in_features).
        bias: (out_features,).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> layer = nn.Linear(4, 3)
    >>> layer(np.ones((2, 4), "float32")).shape
    (2, 3)
    """

    weight: ndarray
    bias: ndarray | Any

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        require_at_least(0, in_features=in_features, out_features=out_features)
        self.in_features = in_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.bias = new_parameter(out_features, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new initial values for the parameters."""
        init_uniform(self.in_features, self.weight, self.bias)

    def forward(self, input: ndarray) -> ndarray:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return comma_separated(
            *format_settings(self, "in_features out_features"), f"bias={self.bias is not None}"
        )


class Embedding(Module):
    """A table of learned vectors, looked up by integers: y = weight[indices].

    The weight starts standard normal. An index that is negative or too large raises IndexError; see
    `functional.embedding`.

    Args:
        num_embeddings: The number of vectors.
        embedding_dim: The length of each vector.
        padding_idx: A row that starts as zeros and gets no gradient.
        max_norm: Not supported, and must be None.
        norm_type: Ignored.
        scale_grad_by_freq: Whether to divide each row's gradient by the number of its uses.
        sparse: Not supported, and must be False.
        device: The device of the parameters.
        dtype: The dtype of the parameters, by default float32.

    Shapes:
        input: Integers of any shape (...).
        output: (..., embedding_dim).
        weight: (num_embeddings, embedding_dim).

    >>> import wgarray as np
    >>> from wgarray import nn
    >>> nn.Embedding(3, 4)(np.asarray([2, 0], "int32")).shape
    (2, 4)
    """

    weight: ndarray

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: ArrayLike | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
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
        cls, embeddings: ArrayLike, freeze: bool = True, *args: Any, **kwargs: Any
    ) -> Self:
        """Return an embedding whose weight is a copy of a matrix, and is frozen if `freeze`.

        The other arguments are those of the constructor, from `padding_idx` onwards.
        """
        weight = asarray(embeddings)
        if weight.ndim != 2:
            raise ValueError(f"embeddings must be a matrix, not of shape {weight.shape}")
        kwargs |= {"_weight": weight, "_freeze": freeze}
        return cls(weight.shape[0], weight.shape[1], *args, **kwargs)

    def reset_parameters(self) -> None:
        """Draw new initial values for the parameters."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight[self.padding_idx] = 0

    def forward(self, input: ndarray) -> ndarray:
        averaged = self.scale_grad_by_freq
        return embedding(input, self.weight, self.padding_idx, scale_grad_by_freq=averaged)

    def extra_repr(self) -> str:
        changed = format_settings(self, padding_idx=None, scale_grad_by_freq=False)
        return comma_separated(self.num_embeddings, self.embedding_dim, *changed)
