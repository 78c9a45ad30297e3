"""PyTorch's half of `cargo bench --bench weights`. Its argument is widetile's figures, as JSON."""

import json
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.benchmark import Timer

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
COPIED_BYTES = 1 << 30


def seconds(call: Callable[[], object]) -> float:
    call()
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=0.2).median)


def dense_seconds(row: dict[str, Any]) -> float:
    m, k, n = row["sizes"]
    x, weights = (torch.randn(lines, k, device=DEVICE, dtype=DTYPES[row["dtype"]]) for lines in (m, n))
    return seconds(lambda: torch.nn.functional.linear(x, weights))


def main(report: dict[str, Any]) -> None:
    source, target = (torch.zeros(COPIED_BYTES // 4, device=DEVICE) for _ in range(2))
    rate = 2 * COPIED_BYTES / seconds(lambda: target.copy_(source))
    print(f"{report['adapter']}, PyTorch {torch.__version__}, a copy at {rate / 1e12:.2f} TB/s\n")
    print("| x, M x K x N, weights | widetile, ms | Of a copy | PyTorch's dense product, ms | Speed over that |")
    print("|---|--:|--:|--:|--:|")
    for row in report["rows"]:
        name = f"{row['dtype']} {'x'.join(map(str, row['sizes']))}, {row['format']}"
        own, theirs = row["seconds"], dense_seconds(row)
        share = f"{row['bytes'] / own / rate:.0%}" if row["sizes"][0] == 1 else ""
        print(f"| {name} | {1e3 * own:.4f} | {share} | {1e3 * theirs:.4f} | {theirs / own:.2f} |")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
