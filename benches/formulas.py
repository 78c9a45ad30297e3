"""PyTorch's half of `cargo bench --bench formulas`. Its argument is widetile's figures, as JSON."""

import itertools
import json
import math
import sys
from typing import Any

import torch

from benches.sweep import DEVICE, Call, Timing, copy_rate, publish, seconds


def uniform(*shape: int) -> torch.Tensor:
    return torch.rand(*shape, device=DEVICE)


def adam() -> Call:
    parameters = uniform(1 << 26).requires_grad_()
    parameters.grad = uniform(1 << 26)
    optimiser = torch.optim.Adam([parameters], fused=True)
    return lambda: optimiser.step()


def lookup() -> Call:
    table, x, codes = uniform(256), uniform(1 << 28), (uniform(1 << 28) * 256).to(torch.uint8)
    return lambda: table[codes.int()] * x


def bilinear() -> Call:
    image = uniform(1, 3, 4096, 4096)
    return lambda: torch.nn.functional.interpolate(image, size=(6000, 6000), mode="bilinear")


def search() -> Call:
    edges, values = uniform(1 << 20).sort().values, uniform(1 << 26)
    return lambda: torch.searchsorted(edges, values)


def stencil() -> Call:
    x = uniform(514, 514, 514)
    views = [x[i : i + 512, j : j + 512, k : k + 512] for i, j, k in itertools.product(range(3), repeat=3)]
    return lambda: sum(views[1:], views[0])


def main(report: dict[str, Any]) -> None:
    ours: dict[str, float] = report["seconds"]
    timings, rate = [], copy_rate()
    for make, name, moved in [
        (adam, "Adam over 2^26 parameters, in place", 28 << 26),
        (lookup, "`table.at([u8 codes]) * x`, 2^28 elements", 9 << 28),
        (bilinear, "Bilinear resize of f32 3x4096² to 3x6000²", 12 * (4096**2 + 6000**2)),
        (search, "`search_sorted`, 2^26 values in 2^20", 12 << 26),
        (stencil, "A 27-point stencil of f32 512³", 4 * (512**3 + 514**3)),
    ]:
        own = ours[make.__name__]
        timings.append(Timing(name, own, seconds(make()), moved / own / rate))
    timings.append(Timing("Mandelbrot, 4096², 256 steps", ours["mandelbrot"], math.nan))
    timings.append(Timing("Mandelbrot, 4096², 256 steps, in plain WGSL", ours["mandelbrot_wgsl"], math.nan))
    publish("formulas", report["adapter"], timings)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
