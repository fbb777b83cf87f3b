"""Join the trained members into the shipped file: python -m training.export OUT MEMBER..."""

import io
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from training.unet import UNet


class Ensemble(nn.Module):
    """Every second member sees the picture mirrored."""

    def __init__(self, members: list[UNet]):
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, suv: Tensor) -> Tensor:
        chances = [
            member(suv.flip(3))[0].flip(3) if number % 2 else member(suv)[0]
            for number, member in enumerate(self.members)
        ]
        return torch.stack(chances).sigmoid().mean(dim=0)


def export(files: list[Path], out: Path) -> None:
    members = [UNet() for _ in files]
    for member, file in zip(members, files, strict=True):
        member.load_state_dict(torch.load(file))
    torch.onnx.export(
        Ensemble(members).eval(),
        (torch.zeros(1, 1, 64, 64),),
        exported := io.BytesIO(),
        input_names=["suv"],
        output_names=["lesion"],
        dynamic_axes={name: {2: "rows", 3: "columns"} for name in ("suv", "lesion")},
        dynamo=False,
    )
    onnx.save(_in_bytes(onnx.load_from_string(exported.getvalue())), out)


def _in_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store each filter as bytes and a scale. The runtime multiplies them out as it loads."""
    graph = model.graph
    for stored in [one for one in graph.initializer if len(one.dims) == 4]:
        weights, name = numpy_helper.to_array(stored), stored.name
        scales = abs(weights).max(axis=(1, 2, 3), keepdims=True) / 127 + np.float32(1e-12)
        rounded = np.rint(weights / scales).astype(np.int8)
        stored.CopyFrom(numpy_helper.from_array(rounded, f"{name}.bytes"))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.wide", f"{name}.scales"], [name]))
        widening = helper.make_node("Cast", [f"{name}.bytes"], [f"{name}.wide"], to=1)
        graph.node.insert(0, widening)
    return model


if __name__ == "__main__":
    export([*map(Path, sys.argv[2:])], Path(sys.argv[1]))
