"""PyTorch's half of `cargo bench --bench weights`. Its argument is widetile's figures, as JSON."""

import json
import math
import sys
from typing import Any

import torch

from benches.sweep import DEVICE, FLOATS, Timing, copy_rate, publish, seconds


def dense_seconds(row: dict[str, Any]) -> float:
    m, k, n = row["sizes"]
    x, weights = (torch.randn(lines, k, device=DEVICE, dtype=FLOATS[row["dtype"]]) for lines in (m, n))
    return seconds(lambda: torch.nn.functional.linear(x, weights))


def main(report: dict[str, Any]) -> None:
    timings, rate = [], copy_rate()
    for row in report["rows"]:
        name = f"{row['dtype']} {'x'.join(map(str, row['sizes']))}, {row['format']}"
        share = row["bytes"] / row["seconds"] / rate if row["sizes"][0] == 1 else math.nan
        timings.append(Timing(name, row["seconds"], dense_seconds(row), share))
    publish("weights", report["adapter"], timings)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
