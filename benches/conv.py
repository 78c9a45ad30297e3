"""PyTorch's half of `cargo bench --bench conv`. Its argument is widetile's figures, as JSON."""

import json
import sys
from typing import Any

import torch
from torch.nn import functional
from transformers import ResNetConfig, ResNetForImageClassification

from benches.sweep import DEVICE, FLOATS, Call, Timing, copy_rate, publish, seconds

Row = dict[str, Any]


def layer(row: Row) -> Call:
    (batch, channels, side, filters, window, stride), options = row["sizes"], row["options"]
    layout = torch.channels_last if "channels last" in options else torch.contiguous_format

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(*shape, device=DEVICE, dtype=FLOATS[row["dtype"]]).contiguous(memory_format=layout)

    x, padding = normal(batch, channels, side, side), (window - 1) // 2
    if "pool" in options:
        pool = functional.max_pool2d if "max" in options else functional.avg_pool2d
        return lambda: pool(x, window, stride, padding)
    if "transposed" in options:
        spread = normal(channels, filters, window, window)
        return lambda: functional.conv_transpose2d(x, spread, None, stride, padding)
    groups = channels if "depthwise" in options else 32 if "groups" in options else 1
    w = normal(filters, channels // groups, window, window)
    return lambda: functional.conv2d(x, w, None, stride, padding, 1, groups)


def network(row: Row) -> list[Timing]:
    dtype, name = FLOATS[row["dtype"]], f"{row['dtype']} ResNet-50, a batch of {row['batch']}"
    model = ResNetForImageClassification(ResNetConfig(num_labels=1000)).to(DEVICE, dtype).eval()
    images = torch.randn(row["batch"], 3, 224, 224, device=DEVICE, dtype=dtype)
    timings = [Timing(name, row["seconds"], seconds(lambda: model(images)))]
    if DEVICE == "cuda":
        model, images = model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
        model(images)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model(images)
        timings.append(Timing(f"{name}, beside a CUDA graph with channels last", row["seconds"], seconds(graph.replay)))
    return timings


def main(report: Row) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    timings, rate = [], copy_rate()
    for row in report["layers"]:
        name = ", ".join(str(part) for part in [*row["sizes"], row["options"]] if part)
        share = row["bytes"] / row["seconds"] / rate
        timings.append(Timing(f"{row['dtype']} {name}", row["seconds"], seconds(layer(row)), share))
    publish("conv", report["adapter"], timings + [timing for row in report["networks"] for timing in network(row)])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
