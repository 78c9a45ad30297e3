"""PyTorch's half of `cargo bench --bench programs`. Its argument is widetile's figures, as JSON."""

import json
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch.utils.benchmark import Timer
from transformers import DynamicCache, GPT2LMHeadModel

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
Call = Callable[[], object]


def seconds(call: Call) -> float:
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=1).median)


def following(gpt2: GPT2LMHeadModel, tokens: torch.Tensor, cache: DynamicCache | None = None) -> torch.Tensor:
    token: torch.Tensor = gpt2(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)
    token.item()
    return token


def eager_token(gpt2: GPT2LMHeadModel, prompt: torch.Tensor, run: int) -> float:
    cache = DynamicCache()
    first = following(gpt2, prompt, cache)

    def generate() -> None:
        token = first
        for _ in range(run):
            token = following(gpt2, token, cache)
        cache.crop(-run)

    return seconds(generate) / run


def graphed(step: Call) -> Call:
    """`step` as a CUDA graph."""
    # The first call sets up cuBLAS, which a capture does not allow.
    step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Call = graph.replay
    return replay


def graphed_token(gpt2: GPT2LMHeadModel, past: int, run: int) -> float:
    """The same layers with a static cache, just long enough for the run, and the position in a tensor."""
    body, heads, length = gpt2.transformer, gpt2.config.n_head, past + run
    caches = torch.randn(len(body.h), 2, 1, heads, length, gpt2.config.n_embd // heads, device=DEVICE)
    token, position = torch.zeros(1, dtype=torch.int64, device=DEVICE), torch.full((1,), past, device=DEVICE)
    places = torch.arange(length, device=DEVICE)

    def step() -> None:
        x = body.wte(token) + body.wpe(position)
        mask = torch.where(places <= position, 0.0, -math.inf)[None]
        for block, cache in zip(body.h, caches, strict=True):
            qkv = block.attn.c_attn(block.ln_1(x)).view(3, 1, heads, 1, -1)
            cache.index_copy_(3, position, qkv[1:])
            scores = torch.baddbmm(mask, qkv[0, 0], cache[0, 0].mT, alpha=qkv.shape[-1] ** -0.5)
            x = x + block.attn.c_proj((scores.softmax(-1) @ cache[1, 0]).view(1, -1))
            x = x + block.mlp.c_proj(torch.nn.functional.gelu(block.mlp.c_fc(block.ln_2(x)), approximate="tanh"))
        token.copy_(gpt2.lm_head(body.ln_f(x)).argmax(-1))
        position.add_(1)

    replay = graphed(step)

    def generate() -> None:
        position.fill_(past)
        for _ in range(run):
            replay()
            token.item()

    return seconds(generate) / run


def print_tokens(gpt2: GPT2LMHeadModel, prompt: torch.Tensor, ours: dict[str, float], run: int) -> None:
    print(
        f"\n| GPT-2, each of {run} tokens | Recorded, ms | Unrecorded, ms | Eager PyTorch, ms | CUDA graph, ms ", end=""
    )
    print("| Speed over unrecorded | Over eager PyTorch's | Over the CUDA graph's |\n|---|" + "--:|" * 7)
    for past in [16, 512, 950]:
        graph = graphed_token(gpt2, past, run) if DEVICE == "cuda" else math.nan
        own, others = (
            ours[f"recorded token {past}"],
            [ours[f"token {past}"], eager_token(gpt2, prompt[:, :past], run), graph],
        )
        cells = [1e3 * time for time in [own, *others]] + [time / own for time in others]
        print(f"| After {past} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |")


def print_chain(ours: dict[str, float], calls: int, length: int) -> None:
    start = torch.randn(length, device=DEVICE)
    times = {"Recorded": ours["recorded chain"], "Unrecorded": ours["chain"], "Bare wgpu": ours["bare chain"]}
    if DEVICE == "cuda":
        times["CUDA graph"] = seconds(graphed(lambda: sum(range(calls), start))) / calls
    print(f"\nEach of {calls:,} dependent calls on {length:,} values, in µs:")
    print(", ".join(f"{name} {1e6 * time:.2f}" for name, time in times.items()))


def main(report: dict[str, Any]) -> None:
    ours: dict[str, float] = report["seconds"]
    torch.set_float32_matmul_precision("highest")
    torch.set_grad_enabled(False)
    gpt2 = GPT2LMHeadModel(transformers.GPT2Config()).to(DEVICE).eval()
    prompt = torch.arange(gpt2.config.n_positions, device=DEVICE)[None]
    table = torch.nn.functional.normalize(torch.randn_like(gpt2.lm_head.weight))

    def nearest(count: int) -> object:
        return (table[:count] @ table.T).topk(10)

    def print_row(name: str, own: float, call: Call) -> None:
        theirs = seconds(call)
        print(f"| {name} | {1e3 * own:.2f} | {1e3 * theirs:.2f} | {theirs / own:.2f} |")

    print(f"{report['adapter']}, PyTorch {torch.__version__}, transformers {transformers.__version__}\n")
    print("| Work | widetile, ms | PyTorch, ms | Speed over PyTorch's |\n|---|--:|--:|--:|")
    for size in [512, 77]:
        print_row(f"GPT-2, {size} tokens at once", ours[f"prompt {size}"], partial(following, gpt2, prompt[:, :size]))
    for size in [4096, 100]:
        print_row(
            f"The 10 nearest of {len(table):,}, for {size:,} queries", ours[f"nearest {size}"], partial(nearest, size)
        )
    print_tokens(gpt2, prompt, ours, report["run"])
    print_chain(ours, *report["chain"])


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
