"""A U-Net whose first half is the start of a ResNet-18 that was trained on photographs."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from training.projections import GREYS_PER_SUV, ORGANS

PRETRAINED = "timm/resnet18.a1_in1k"
CEILING_SUV = 255 / GREYS_PER_SUV


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Its parts are named as in the pretrained file."""

    def __init__(self, before: int, after: int):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1, _ = _layer(before, after, stride)
        self.conv2, self.bn2, _ = _layer(after, after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample += nn.Sequential(
                nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
            )

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Residual(64, 64), Residual(64, 64))
        self.layer2 = nn.Sequential(Residual(64, 128), Residual(128, 128))
        self.layer3 = nn.Sequential(Residual(128, 256))
        self.context = nn.Sequential(_layer(256, 64, 2), _layer(64, 64, 1, 2), _layer(64, 64, 1, 3))
        widths = 64, 64, 48, 32, 16
        self.skips = nn.ModuleList(
            nn.Conv2d(size, width, 1)
            for size, width in zip((256, 128, 64, 64), widths, strict=False)
        )
        self.ups = nn.ModuleList(map(_layer, widths, widths[1:], strict=False))
        self.organs = nn.Conv2d(widths[-2], ORGANS, 1)
        # The last step sees the pixels themselves, four to a cell.
        self.lesions = nn.Sequential(_layer(16 + 4, 32), nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))
        nn.init.constant_(self.lesions[1].bias, -4)

    def pretrained(self) -> UNet:
        weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
        self.load_state_dict(weights, strict=False)
        return self

    def forward(self, suv: Tensor) -> tuple[Tensor, Tensor]:
        """The log odds of a lesion at each pixel, and of each organ at every fourth."""
        picture = suv.clamp(0, CEILING_SUV) / 2 - 0.7
        halves = self.bn1(self.conv1(picture)).relu()
        quarters = self.layer1(functional.max_pool2d(halves, 3, 2, 1))
        eighths = self.layer2(quarters)
        sixteenths = self.layer3(eighths)
        levels = [self.context(sixteenths)]
        for seen, skip, up in zip(
            (sixteenths, eighths, quarters, halves), self.skips, self.ups, strict=True
        ):
            levels.append(up(functional.interpolate(levels[-1], scale_factor=2.0) + skip(seen)))
        pixels = functional.pixel_unshuffle(picture, 2).to(halves.dtype)
        return self.lesions(torch.cat([levels[-1], pixels], 1)), self.organs(levels[-2])
