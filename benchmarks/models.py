"""The networks that `networks.py` trains. Each is written once, for either library's `nn`."""

from typing import Any, NamedTuple

import numpy


class Task(NamedTuple):
    model: Any
    inputs: Any
    labels: Any


def _labels(classes: int, *shape: int) -> Any:
    return numpy.random.default_rng(classes + len(shape)).integers(classes, size=shape)


def _normal(*shape: int) -> Any:
    return numpy.random.default_rng(0).standard_normal(shape, "float32")


def mlp(nn: Any, shrink: int) -> Task:
    hidden = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU()
    batch = 256 // shrink
    return Task(nn.Sequential(*hidden, nn.Linear(512, 10)), _normal(batch, 784), _labels(10, batch))


def transformer(nn: Any, shrink: int) -> Task:
    """A causal one that predicts bytes, with no dropout."""
    width, heads, batch, length = 384, 6, max(1, 32 // shrink), 256

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.merge = nn.Linear(width, width)
            expand, contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.mlp = nn.Sequential(nn.LayerNorm(width), expand, nn.GELU(), contract)

        def forward(self, x: Any) -> Any:
            parts = self.project(x).reshape(batch, length, 3, heads, -1)
            parts = parts.swapaxes(0, 2).swapaxes(1, 2).swapaxes(2, 3)  # (3, batch, heads, ...)
            y = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
            x = x + self.merge(y.swapaxes(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens, self.places = nn.Embedding(256, width), nn.Embedding(length, width)
            blocks = [Block() for _ in range(6)]
            self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, 256))

        def forward(self, x: Any) -> Any:
            return self.body(self.tokens(x) + self.places.weight).reshape(-1, 256)

    return Task(Model(), _labels(256, batch, length), _labels(256, batch * length))


def resnet18(nn: Any, shrink: int) -> Task:
    def unit(inputs: int, outputs: int, taps: int, stride: int) -> Any:
        convolution = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs))

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            first, second = unit(inputs, outputs, 3, stride), unit(outputs, outputs, 3, 1)
            self.path = nn.Sequential(first, nn.ReLU(inplace=True), second)
            self.shortcut = unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x: Any) -> Any:
            return nn.functional.relu(self.path(x) + self.shortcut(x), inplace=True)

    widths, batch = (64, 64, 64, 128, 128, 256, 256, 512, 512), max(1, 32 // shrink)
    stem = unit(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    model = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)
    return Task(model, _normal(batch, 3, 224, 224), _labels(1000, batch))


TASKS = {"MLP": mlp, "transformer": transformer, "ResNet-18": resnet18}
