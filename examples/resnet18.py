"""Builds ResNet-18 with the Python builders, loads its weights from Hugging Face, and classifies a photo.

pip install '.[examples]'
python examples/resnet18.py [PHOTO] [--target cuda]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from skimage import data

import relay
from relay import nn

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # Only its config.json is read: the checkpoint above has no names.
SIZE, CROP_FRACTION = 224, 0.95
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def conv_norm(x: relay.Expr, conv: str, norm: str, channels: int, size: int, stride: int = 1) -> relay.Expr:
    """The weights are named as in the checkpoint. Their shapes are inferred."""
    x = nn.conv2d(x, relay.var(f"{conv}.weight"), stride, size // 2, channels=channels, kernel_size=size)
    statistics = [relay.var(f"{norm}.{name}") for name in ("weight", "bias", "running_mean", "running_var")]
    return nn.batch_norm(x, *statistics)[0]


def residual_block(x: relay.Expr, name: str, channels: int, stride: int) -> relay.Expr:
    y = nn.relu(conv_norm(x, f"{name}.conv1", f"{name}.bn1", channels, 3, stride))
    y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", channels, 3)
    if stride > 1:
        x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", channels, 1, stride)
    return nn.relu(x + y)


def resnet18() -> relay.IRModule:
    x: relay.Expr = relay.var("image", shape=(1, 3, SIZE, SIZE))
    x = nn.relu(conv_norm(x, "conv1", "bn1", 64, 7, stride=2))
    x = nn.max_pool2d(x, pool_size=3, strides=2, padding=1)
    for layer, channels in enumerate((64, 128, 256, 512), 1):
        x = residual_block(x, f"layer{layer}.0", channels, stride=1 if layer == 1 else 2)
        x = residual_block(x, f"layer{layer}.1", channels, stride=1)
    x = nn.batch_flatten(nn.global_avg_pool2d(x))
    x = nn.bias_add(nn.dense(x, relay.var("fc.weight"), units=1000), relay.var("fc.bias"))
    return relay.IRModule.from_expr(nn.softmax(x))


def as_input(photo: Image.Image) -> np.ndarray:
    """The centre of the photo, scaled and normalised as in training."""
    upright = ImageOps.exif_transpose(photo).convert("RGB")
    square = ImageOps.fit(upright, (SIZE, SIZE), Image.Resampling.BICUBIC, bleed=(1 - CROP_FRACTION) / 2)
    pixels = (np.asarray(square) / 255 - MEAN) / STD
    return pixels.transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies a photo with ResNet-18.")
    parser.add_argument("photo", nargs="?", help="an image file (default: scikit-image's photo of a cat)")
    parser.add_argument("--target", default="cpu", choices=("cpu", "cuda", "cuda-sim"))
    options = parser.parse_args()
    try:
        image = as_input(Image.open(options.photo) if options.photo else Image.fromarray(data.chelsea()))
    except OSError as error:
        parser.error(str(error))

    weights = relay.load_tensors(hf_hub_download(WEIGHTS, "model.safetensors"))
    classify = relay.create_executor(mod=resnet18(), target=options.target, params=weights).evaluate()
    probabilities = classify(image).numpy()[0]

    classes = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_bytes())["id2label"]
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {classes[str(index)]}")


if __name__ == "__main__":
    main()
