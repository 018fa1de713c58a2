"""Time networks beside PyTorch: training steps, long attention, int8 products and decoding.

    python benchmarks/networks.py [--shrink N] [--only PATTERN] [--profile] [--json FILE]

A step is float32 with AdamW: ours under `jit`, and PyTorch's eager and without TF32. Both start
from the same weights, and their first losses must agree. PyTorch is then also timed as its users
run it: with its defaults, which give convolutions TF32, and under bfloat16 autocast. Times are
taken as in `run.py`. Memory is the peak that each library has allocated during a step, with the
model and the optimizer's state.
"""

import argparse
import contextlib
import gc
import json
import pathlib
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy
import torch
import transformers
from models import TASKS
from run import seconds_per_call

import wgarray as wg
from wgarray import nn

sys.path.append(str(pathlib.Path(__file__).parent.parent / "examples"))
import gpt2

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CHECKED_STEPS = 3
MIB = 2**20
PLAIN = contextlib.nullcontext()


def our_seconds(call: Callable[[], Any]) -> float:
    return seconds_per_call(lambda: (call(), wg.flush()), lambda _: wg.synchronize())["batched"]


def their_seconds(call: Callable[[], Any]) -> float:
    return seconds_per_call(call, lambda _: DEVICE == "cpu" or torch.cuda.synchronize())["batched"]


def our_peak(call: Callable[[], Any]) -> float:
    gc.collect()
    wg.synchronize()
    wg.reset_stats()
    kept = call()
    wg.synchronize()
    del kept
    return wg.stats()["peak_bytes"] / MIB


def their_peak(call: Callable[[], Any]) -> float:
    if DEVICE == "cpu":
        return float("nan")
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() / MIB


def compared(ours: Callable[[], Any], theirs: Callable[[Any], Any]) -> dict[str, float]:
    """Time both libraries. `theirs` runs its forward pass in the context that it is given."""
    plain = partial(theirs, PLAIN)
    found = {"ms": 1e3 * our_seconds(ours), "PyTorch ms": 1e3 * their_seconds(plain)}
    found |= {"MiB": our_peak(ours), "PyTorch MiB": their_peak(plain)}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        found["PyTorch default ms"] = 1e3 * their_seconds(plain)
        autocast = partial(theirs, torch.autocast(DEVICE, torch.bfloat16))
        found["PyTorch bfloat16 ms"] = 1e3 * their_seconds(autocast)
    return found


def training(name: str, options: argparse.Namespace) -> dict[str, float]:
    (model, *batch), peer = (TASKS[name](x, options.shrink) for x in (nn, torch.nn))
    model.load_state_dict({key: x.numpy() for key, x in peer.model.state_dict().items()})
    ours, theirs = nn.optim.AdamW(model), torch.optim.AdamW(peer.model.to(DEVICE).parameters())
    (x, y), tensors = map(wg.asarray, batch), [torch.from_numpy(a).to(DEVICE) for a in batch]

    @wg.jit
    def step(x: Any, y: Any) -> Any:
        value, grads = wg.value_and_grad(lambda m: nn.losses.cross_entropy(m(x), y))(model)
        ours.step(grads)
        return value

    def their_step(context: Any = PLAIN) -> Any:
        theirs.zero_grad()
        with context:
            value = torch.nn.functional.cross_entropy(peer.model(tensors[0]), tensors[1])
        value.backward()
        theirs.step()
        return value.detach()

    losses = numpy.array([(float(step(x, y)), float(their_step())) for _ in range(CHECKED_STEPS)])
    if abs(losses[:, 0] - losses[:, 1]).max() > 1e-2 * losses[0, 1]:
        sys.exit(f"the losses of {name} differ:\n{losses}")
    if options.profile:
        with wg.profile():
            step(x, y)
    return compared(lambda: step(x, y), their_step)


def long_attention(options: argparse.Namespace) -> dict[str, float]:
    """Causal, with 8 heads of 64 features, and with the gradients of all three inputs."""
    shape = (3, 1, 8, 16384 // options.shrink, 64)
    host = numpy.random.default_rng(0).standard_normal(shape, "float32")
    arrays = list(map(wg.asarray, host))
    tensors = [torch.from_numpy(x).to(DEVICE).requires_grad_() for x in host]

    def loss(functional: Any, inputs: Any) -> Any:
        return (functional.scaled_dot_product_attention(*inputs, is_causal=True) ** 2).sum()

    def theirs(context: Any = PLAIN) -> Any:
        with context:
            value = loss(torch.nn.functional, tensors)
        return torch.autograd.grad(value, tensors)

    ours = wg.jit(wg.grad(lambda inputs: loss(nn.functional, inputs)))
    for got, want in zip(ours(arrays), (x.cpu().numpy() for x in theirs())):
        if abs(numpy.asarray(got) - want).max() > 1e-4 * abs(want).max():
            sys.exit("the gradients of attention differ")
    return compared(lambda: ours(arrays), theirs)


def int8_product(options: argparse.Namespace) -> dict[str, float]:
    size, rng = 16384 // options.shrink, wg.random.device_rng(0)
    weight, x = (rng.standard_normal(shape, "float32") for shape in ((size, size), size))
    packed, functional = nn.quantize(weight), nn.functional
    calls = {
        "float32": wg.jit(lambda x: functional.linear(x, weight)),
        "int8": wg.jit(lambda x: functional.quantized_linear(x, packed)),
    }
    if abs(calls["int8"](x) - calls["float32"](x)).max() > 0.05 * size**0.5:
        sys.exit("the int8 product is far from the float32 one")
    return {f"{name} ms": 1e3 * our_seconds(lambda f=f: f(x)) for name, f in calls.items()}


def decoding(options: argparse.Namespace) -> dict[str, float]:
    """Tokens a second: greedy, in distilgpt2's shapes, beside the model of transformers."""
    prompt, length, found = list(range(8)), 8 + 256 // options.shrink, {}
    for precision in gpt2.PRECISIONS:
        decode = gpt2.decoder(gpt2.convert(gpt2.GPT2(50257, 1024, 768, 12, 6), precision), length)
        found[precision] = (length - len(prompt)) / our_seconds(lambda f=decode: f(prompt))
    peer = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).to(DEVICE).eval()

    @torch.inference_mode()
    def theirs() -> Any:
        tokens, cache = torch.tensor([prompt], device=DEVICE), None
        for _ in range(length - len(prompt)):
            output = peer(tokens, past_key_values=cache)
            tokens, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
        return tokens.tolist()

    return found | {"PyTorch float32": (length - len(prompt)) / their_seconds(theirs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shrink", type=int, default=1, help="divide the long axes by this")
    parser.add_argument("--only", default="", help="run the work whose name matches this pattern")
    parser.add_argument("--profile", action="store_true", help="print each step's kernels")
    parser.add_argument("--json", help="also write the figures to this file")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    figures: dict[str, Any] = {"device": str(wg.zeros(1).device), "PyTorch": torch.__version__}
    print(*figures.values())
    work = {name: lambda options, name=name: training(name, options) for name in TASKS}
    work |= {"attention": long_attention, "int8 product": int8_product, "decoding": decoding}
    for name in filter(re.compile(options.only).search, work):
        figures[name] = work[name](options)
        print(f"{name:13}", *(f"{key} {x:,.3f};" for key, x in figures[name].items()), flush=True)
    if options.json:
        pathlib.Path(options.json).write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
