"""Generate text with GPT-2's published weights, in float32, float16 or int8.

    python examples/gpt2.py "Once upon a time" [--model NAME_OR_FOLDER] [--precision int8]
    python examples/gpt2.py --perplexity FILE

It needs the `models` extra.
"""

import argparse
import json
import math
import pathlib

from hub import fetch

import wgarray as wg
from wgarray import nn
from wgarray.nn import functional as F

PRECISIONS = ("float32", "float16", "int8")


class Attention(nn.Module):
    def __init__(self, width, heads):
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x, positions, cache):
        """A cache has the keys and values of all positions: (2, batch, heads, length, features)."""
        parts = self.c_attn(x).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        if cache is None:
            y = F.scaled_dot_product_attention(*parts, is_causal=True)
        else:
            cache[:, :, :, positions] = parts[1:]
            seen = wg.arange(cache.shape[3], dtype="int32") <= positions[:, None]
            y = F.scaled_dot_product_attention(parts[0], *cache, seen)
        return self.c_proj(y.swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width, heads):
        self.ln_1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.ln_2 = nn.LayerNorm(width)
        expand, contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential({"c_fc": expand, "act": nn.GELU("tanh"), "c_proj": contract})

    def forward(self, x, positions, cache):
        x = x + self.attn(self.ln_1(x), positions, cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, vocabulary, length, width, heads, layers):
        self.length, self.width, self.heads = length, width, heads
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(length, width)
        self.h = nn.ModuleList([Block(width, heads) for _ in range(layers)])
        self.ln_f = nn.LayerNorm(width)
        self.lm_head = nn.Linear(width, vocabulary, bias=False)
        self.lm_head.weight = self.wte.weight
        for table in (self.wte, self.wpe):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens, start=0, caches=None):
        """The logits after each of (batch, length) tokens, or with caches just after the last."""
        positions = start + wg.arange(tokens.shape[1], dtype="int32")
        x = self.wte(tokens) + self.wpe(positions)
        for block, cache in zip(self.h, caches or [None] * len(self.h)):
            x = block(x, positions, cache)
        return self.lm_head(self.ln_f(x[:, -1:] if caches else x))


def convert(model, precision):
    return nn.quantize_model(model) if precision == "int8" else model.to(precision)


def load(name, precision="float32"):
    config = json.loads(fetch(name, "config.json").read_text())
    sizes = ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer")
    model, state = GPT2(*(config[size] for size in sizes)), {}
    for key, x in nn.load(fetch(name, "model.safetensors")).items():
        if not key.endswith((".attn.bias", ".masked_bias")):  # stored causal masks
            # The blocks' weights are stored as (in, out).
            state[key.removeprefix("transformer.")] = x.T if ".c_" in key else x
    model.load_state_dict(state)
    return convert(model.eval(), precision)


def tokenizer_of(name):
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(fetch(name, "tokenizer.json")))


def decoder(model, length):
    """A function from a prompt's tokens to the greedy tokens after them, up to `length` in all."""
    if length > model.length:
        raise ValueError(f"the model takes {model.length} tokens, not {length}")
    shape = (2, 1, model.heads, length, model.width // model.heads)
    caches = [wg.zeros(shape, model.wpe.weight.dtype) for _ in model.h]

    @wg.jit
    def step(tokens, start):
        best = model(tokens, start, caches).argmax(axis=-1).astype("int32")
        return best, start + tokens.shape[1]

    def decode(prompt):
        tokens, start, found = wg.asarray([prompt], "int32"), wg.zeros((), "int32")[()], []
        for _ in range(length - len(prompt)):
            tokens, start = step(tokens, start)
            found.append(tokens[0])
        return wg.concatenate(found).tolist()

    return decode


def perplexity(model, tokens, window=256):
    """Over windows that do not overlap."""
    total, tokens = 0.0, wg.asarray(tokens, "int32")
    for start in range(0, len(tokens) - 1, window):
        part = tokens[start : start + window + 1]
        logits = model(part[None, :-1])[0].astype("float32")
        total += float(nn.losses.cross_entropy(logits, part[1:], reduction="sum"))
    return math.exp(total / (len(tokens) - 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate")
    parser.add_argument("--perplexity", type=pathlib.Path, help="score a text in each precision")
    options = parser.parse_args()
    tokenizer = tokenizer_of(options.model)
    if options.perplexity:
        tokens = tokenizer.encode(options.perplexity.read_text("utf-8")).ids
        for precision in PRECISIONS:
            found = perplexity(load(options.model, precision), tokens)
            print(f"{precision:8} {found:.3f} over {len(tokens):,} tokens")
        return
    if not options.prompt or options.tokens < 1:
        parser.error("give a prompt, and ask for at least one token")
    model = load(options.model, options.precision)
    prompt = tokenizer.encode(options.prompt).ids
    print(tokenizer.decode(prompt + decoder(model, len(prompt) + options.tokens)(prompt)))


if __name__ == "__main__":
    main()
