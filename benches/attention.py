"""PyTorch's half of `cargo bench --bench attention`. Its argument is widetile's figures, as JSON."""

import json
import sys
from typing import Any

import torch
from torch.utils.benchmark import Timer

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


def seconds(row: dict[str, Any]) -> float:
    batch, heads, key_heads, queries, keys, depth = row["sizes"]
    q, k, v = (
        torch.randn(batch, count, lines, depth, device=DEVICE, dtype=DTYPES[row["dtype"]])
        for count, lines in [(heads, queries), (key_heads, keys), (key_heads, keys)]
    )
    mask = torch.ones(queries, keys, device=DEVICE, dtype=torch.bool).tril() if "mask" in row["options"] else None
    if row["dtype"] == "f32":
        # Its fused f32 kernel takes no grouped heads, so each head gets a copy of k and v, outside the timing.
        k, v = (x.repeat_interleave(heads // key_heads, 1) for x in (k, v))

    def call() -> object:
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, attn_mask=mask, is_causal="causal" in row["options"], enable_gqa=k.shape[1] != heads
        )

    call()
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=0.3).median)


def main(report: dict[str, Any]) -> None:
    print(f"{report['adapter']}, PyTorch {torch.__version__}\n")
    print("| Batch, heads, key heads, queries, keys, depth | widetile, ms | PyTorch, ms | Speed over PyTorch's |")
    print("|---|--:|--:|--:|")
    for row in report["rows"]:
        name = ", ".join(str(part) for part in [*row["sizes"], row["options"]] if part)
        own, theirs = row["seconds"], seconds(row)
        print(f"| {row['dtype']} {name} | {1e3 * own:.3f} | {1e3 * theirs:.3f} | {theirs / own:.2f} |")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
