"""PyTorch's half of `cargo bench --bench attention`. Its argument is widetile's figures, as JSON."""

import json
import sys
from typing import Any

import torch

from benches.sweep import DEVICE, FLOATS, Call, Timing, publish, seconds


def attention(row: dict[str, Any]) -> Call:
    batch, heads, key_heads, queries, keys, depth = row["sizes"]
    q, k, v = (
        torch.randn(batch, count, lines, depth, device=DEVICE, dtype=FLOATS[row["dtype"]])
        for count, lines in [(heads, queries), (key_heads, keys), (key_heads, keys)]
    )
    mask = torch.ones(queries, keys, device=DEVICE, dtype=torch.bool).tril() if "mask" in row["options"] else None
    if row["dtype"] == "f32":
        # Its fused f32 kernel takes no grouped heads, so each head gets a copy of k and v, outside the timing.
        k, v = (x.repeat_interleave(heads // key_heads, 1) for x in (k, v))
    return lambda: torch.nn.functional.scaled_dot_product_attention(
        q, k, v, attn_mask=mask, is_causal="causal" in row["options"], enable_gqa=k.shape[1] != heads
    )


def main(report: dict[str, Any]) -> None:
    def timing(row: dict[str, Any]) -> Timing:
        name = ", ".join(str(part) for part in [*row["sizes"], row["options"]] if part)
        return Timing(f"{row['dtype']} {name}", row["seconds"], seconds(attention(row)))

    publish("attention", report["adapter"], [timing(row) for row in report["rows"]])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
