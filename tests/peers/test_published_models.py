"""The examples that load real weights, beside the same weights in PyTorch."""

import importlib
import pathlib

import numpy
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image
from support import sample
from versus_torch import assert_close

import wgarray as wg

ROOT = pathlib.Path(__file__).parents[2]
T = torch.nn.functional


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def greedy(model, prompt, count):
    settings = {"max_new_tokens": count, "min_new_tokens": count, "do_sample": False}
    return model.generate(torch.tensor([prompt]), **settings)[0, len(prompt) :].tolist()


def test_gpt2_from_a_folder(example, tmp_path):
    torch.manual_seed(0)
    sizes = {"n_positions": 24, "n_embd": 32, "n_head": 2, "n_layer": 2, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=99, bos_token_id=0, eos_token_id=0, **sizes)
    theirs, prompt = transformers.GPT2LMHeadModel(config).eval(), [5, 7, 11, 13, 17, 19]
    theirs.save_pretrained(tmp_path)
    model = example("gpt2").load(tmp_path)
    assert_close(model(wg.asarray([prompt])), theirs(torch.tensor([prompt])).logits)
    assert example("gpt2").decoder(model, 24)(prompt) == greedy(theirs, prompt, 18)


@pytest.mark.download
def test_distilgpt2_in_each_precision(example):
    gpt2, name = example("gpt2"), "distilbert/distilgpt2"
    theirs, tokenizer = transformers.GPT2LMHeadModel.from_pretrained(name), gpt2.tokenizer_of(name)
    prompt = tokenizer.encode("The best way to learn a language is").ids
    assert gpt2.decoder(gpt2.load(name), len(prompt) + 12)(prompt) == greedy(theirs, prompt, 12)
    tokens = tokenizer.encode((ROOT / "LICENSE").read_text()).ids[:33]
    want = theirs(torch.tensor([tokens]), labels=torch.tensor([tokens])).loss.exp().item()
    for precision, within in zip(gpt2.PRECISIONS, (1e-4, 0.02, 0.05)):
        assert gpt2.perplexity(gpt2.load(name, precision), tokens) == pytest.approx(want, within)


def resnet_logits(state, x):
    def unit(x, convolution, norm, stride=1):
        weight, names = (
            state[f"{convolution}.weight"],
            ("running_mean", "running_var", "weight", "bias"),
        )
        y = T.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        return T.batch_norm(y, *(state[f"{norm}.{name}"] for name in names))

    x = T.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{n}" for stage in range(1, 5) for n in range(2)):
        shrinks = f"{block}.downsample.0.weight" in state
        y = unit(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = (x + unit(y, f"{block}.conv2", f"{block}.bn2")).relu()
    return T.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


@pytest.mark.download
def test_resnet18(example, tmp_path):
    resnet, name = example("resnet"), "timm/resnet18.a1_in1k"
    Image.fromarray(load_sample_image("flower.jpg")).save(tmp_path / "flower.png")
    x = numpy.concatenate(
        [numpy.asarray(resnet.read_image(tmp_path / "flower.png")), sample((1, 3, 224, 224))]
    )
    state = safetensors.torch.load_file(example("hub").fetch(name, "model.safetensors"))
    got, want = numpy.asarray(resnet.load(name)(x)), resnet_logits(state, torch.from_numpy(x))
    assert abs(got - want.numpy()).max() < 1e-3
