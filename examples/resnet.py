"""Classify a photograph with ResNet-18's published weights.

    python examples/resnet.py IMAGE [--model NAME_OR_FOLDER]

It prints the numbers of the likeliest ImageNet classes, and needs the `models` extra.
"""

import argparse

from hub import fetch

import wgarray as wg
from wgarray import nn
from wgarray.nn import functional as F

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride=1):
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self, classes=1000):
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, 2), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256, 2), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512, 2), Block(512, 512))
        self.fc = nn.Linear(512, classes)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


def load(name):
    model = ResNet18()
    model.load_state_dict(nn.load(fetch(name, "model.safetensors")))
    return model.eval()


def read_image(path):
    """The middle of a photograph, as a batch of one."""
    from PIL import Image, ImageOps

    with Image.open(path) as image:
        square = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (224, 224))
    colours = (wg.asarray(square, "float32") / 255 - MEAN) / DEVIATION
    return colours.astype("float32").transpose(2, 0, 1)[None]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name or a folder")
    options = parser.parse_args()
    shares, classes = F.topk(F.softmax(load(options.model)(read_image(options.image))[0]), 5)
    for share, number in zip(shares.tolist(), classes.tolist()):
        print(f"{share:6.1%}  class {number}")


if __name__ == "__main__":
    main()
