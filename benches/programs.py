"""PyTorch's half of `cargo bench --bench programs`. Its argument is widetile's figures, as JSON."""

import json
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch.utils.benchmark import Timer

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
Call = Callable[[], object]


def main(report: dict[str, Any]) -> None:
    run: int = report["run"]
    torch.set_float32_matmul_precision("highest")
    torch.set_grad_enabled(False)
    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config()).to(DEVICE).eval()
    prompt = torch.arange(gpt2.config.n_positions, device=DEVICE)[None]
    table = torch.nn.functional.normalize(torch.randn_like(gpt2.lm_head.weight))

    def following(tokens: torch.Tensor, cache: transformers.DynamicCache) -> torch.Tensor:
        token = gpt2(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)
        token.item()
        return token

    def generating(past: int) -> Call:
        cache = transformers.DynamicCache()
        first = following(prompt[:, :past], cache)

        def call() -> None:
            token = first
            for _ in range(run):
                token = following(token, cache)
            cache.crop(-run)

        return call

    def work(program: str, size: int) -> tuple[str, Call, int]:
        """Its name, the call, and how many times that does the work."""
        if program == "prompt":
            return f"GPT-2, {size} tokens at once", lambda: following(prompt[:, :size], transformers.DynamicCache()), 1
        if program == "token":
            return f"GPT-2, each of {run} tokens after {size}", generating(size), run
        return f"The 10 nearest of {len(table):,}, for {size:,} queries", lambda: (table[:size] @ table.T).topk(10), 1

    print(f"{report['adapter']}, PyTorch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| Work | widetile, ms | PyTorch, ms | Speed over PyTorch's |\n|---|--:|--:|--:|")
    for program, size, ours in report["rows"]:
        name, call, times = work(program, size)
        theirs = Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=2).median / times
        print(f"| {name} | {1e3 * ours:.2f} | {1e3 * theirs:.2f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
