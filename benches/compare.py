"""PyTorch's half of `cargo bench --bench compare`.

It reads widetile's figures as JSON, times the same calls in the same way, and writes
table.md, chart.svg and its rows of sweep.csv into the folder that it is given.
"""

import json
import math
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from benches.sweep import DEVICE, FLOATS, Call, Timing, copy_rate, machine, save, table

Row = dict[str, Any]

FILL_SECONDS = 0.02
# A call this slow is timed once: its warm-up is lost in it.
SLOW_SECONDS = 0.5
GIBIBYTE = 1 << 30
DTYPES = {"bool": torch.bool, "u8": torch.uint8, "i8": torch.int8, "i32": torch.int32, "i64": torch.int64, **FLOATS}


def timed(call: Call, count: int) -> float:
    torch.accelerator.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.accelerator.synchronize()
    return time.perf_counter() - start


def seconds(call: Call) -> float:
    """The median of three warm runs, each long enough to fill FILL_SECONDS."""
    timed(call, 1)
    count = 1
    runs: list[float] = []
    while len(runs) < 3:
        taken = timed(call, count)
        if taken >= SLOW_SECONDS:
            return taken / count
        if taken >= FILL_SECONDS:
            runs.append(taken / count)
        else:
            count = math.ceil(1.2 * count * FILL_SECONDS / taken)
    return statistics.median(runs)


def make(shape: list[int], dtype: str, transposed: bool, offset: int, values: str | int = "Repeating") -> torch.Tensor:
    """`values` names their order, or is a limit for integers."""
    flat = torch.empty(math.prod(shape) + offset, dtype=DTYPES[dtype], device=DEVICE)
    if isinstance(values, int):
        flat.random_(0, values)
    else:
        flat = (flat.uniform_(-1, 1) if flat.is_floating_point() else flat.random_(0, 2))[offset:]
    if values in ("Sorted", "Reversed"):
        return flat.view(shape).sort(descending=values == "Reversed").values
    return flat.view(*shape[:-2], shape[-1], shape[-2]).mT if transposed else flat.view(shape)


def call_for(case: Row) -> Call | None:
    """None where PyTorch has no such call."""
    inputs = [make(**each) for each in case["inputs"]]
    a, b, argument = inputs[0], inputs[-1], case["argument"]
    if case["op"] == "matmul_into_columns":
        out = a.new_empty(b.shape[1], a.shape[0]).mT
        return lambda: torch.mm(a, b, out=out)
    calls: dict[str, Call] = {
        "matmul": lambda: a @ b,
        "matmul_relu": lambda: (a @ inputs[1] + b).relu(),
        "matmul_gelu": lambda: torch.nn.functional.gelu(a @ inputs[1] + b),
        "matmul_dequantised": lambda: a @ (inputs[1] * b),
        "streaming_matmul": lambda: a @ (inputs[1] * b),
        "add": lambda: a + b,
        "sub": lambda: torch.sub(a, b, alpha=2),
        "mul": lambda: a * b,
        "lerp": lambda: torch.lerp(a, b, 0.25),
        "div": lambda: a / b,
        "gt": lambda: a > b,
        "if_else": lambda: torch.where(a, inputs[1], b),
        "exp": a.exp,
        "tanh": a.tanh,
        "gelu": lambda: 0.5 * a * (1 + (0.7978846 * (a + 0.044715 * a * a * a)).tanh()),
        "sum_of_products": lambda: a * inputs[1] + inputs[2] * inputs[3] + inputs[4] * b,
        "uniform": lambda: torch.rand_like(a),
        "normal": lambda: torch.randn_like(a),
        "cast": lambda: a.to(DTYPES[argument]),
        "copy": lambda: a.clone(memory_format=torch.contiguous_format),
        "cumsum": lambda: a.cumsum(argument),
        "cumprod": lambda: a.cumprod(argument),
        "cummax": lambda: a.cummax(argument),
        "sum": lambda: a.sum(argument),
        "mean": lambda: a.mean(argument),
        "var": lambda: a.var(argument),
        "max": lambda: a.amax(argument),
        "any": lambda: a.any(argument),
        "argmax": lambda: a.argmax(argument),
        "argmin": lambda: a.argmin(argument),
        "logsumexp": lambda: a.logsumexp(argument),
        "distances": lambda: (a - b).square().sum(-1),
        "softmax": lambda: a.softmax(argument),
        "log_softmax": lambda: a.log_softmax(argument),
        "layer_norm": lambda: torch.nn.functional.layer_norm(a, b.shape, inputs[1], b),
        "rms_norm": lambda: torch.nn.functional.rms_norm(a, b.shape, b, 1e-5),
        "sort": lambda: a.sort(dim=argument, stable=True),
        "top_k": lambda: a.topk(*argument),
        "take": lambda: a.index_select(0, b),
        "take_along": lambda: a.gather(-1, b),
        "scatter_add": lambda: a.index_add(0, inputs[1], b),
        "histogram": lambda: b.bincount(minlength=len(a)),
        "compress": lambda: a.masked_select(b) if a.ndim == 1 else a[b],
        "concat": lambda: torch.cat(inputs, argument),
    }
    return calls.get(case["op"])


def torch_seconds(case: Row) -> float:
    """NaN where PyTorch cannot run the row."""
    first = case["inputs"][0]["shape"]
    # It walks such a line with one thread, which would take a minute.
    if case["op"] == "cumsum" and len(first) > 1 and case["argument"] == 0 and first[0] > 1 << 22:
        return math.nan
    # Its deterministic mode takes one index's values in turn, which would take eight seconds.
    if case["op"] == "scatter_add" and case["inputs"][1]["values"] <= 2 and len(first) == 1:
        return math.nan
    torch.use_deterministic_algorithms(case["op"] == "scatter_add")
    try:
        call = call_for(case)
        return seconds(call) if call else math.nan
    except RuntimeError as error:
        print(f"PyTorch failed on {case['name']}: {error}", file=sys.stderr)
        return math.nan


def host_rows() -> dict[str, float]:
    few, host = torch.ones(16), torch.ones(GIBIBYTE // 4)
    small, large = few.to(DEVICE), host.to(DEVICE)
    return {
        "add of 16 values, in a stream": seconds(lambda: small + small),
        "upload, add and readback of 16 values": seconds(lambda: (few.to(DEVICE) + small).cpu()),
        "upload of 1 GiB": seconds(lambda: host.to(DEVICE)),
        "download of 1 GiB into existing memory": seconds(lambda: host.copy_(large)),
        "download of 1 GiB into new memory": seconds(large.cpu),
    }


def is_matmul(row: Row) -> bool:
    return str(row["case"]["op"]).startswith("matmul")


def is_indexing(row: Row) -> bool:
    """Whether its bytes say little of its work, so that its bar is a speed over PyTorch's."""
    return row["case"]["op"] in ("sort", "top_k", "take", "take_along", "scatter_add", "histogram", "compress")


def timing(row: Row, rate: float) -> Timing:
    share = math.nan if is_matmul(row) or is_indexing(row) else row["bytes"] / row["seconds"] / rate
    return Timing(
        ("matmul " if is_matmul(row) else "") + row["case"]["name"], row["seconds"], row["torch_seconds"], share
    )


def headline(report: Row) -> str:
    """The rows that have a bar: a share of a copy where they have one, and otherwise a speed over PyTorch's."""
    lines = []
    for row in filter(lambda row: row["bar"], report["rows"]):
        cells = timing(row, report["copy_rate"]).cells()
        lines.append([*cells, format(row["bar"], ".0%" if cells[-1] else ".2f")])
    heads = ["Work", "widetile, ms", "PyTorch, ms", "Speed over PyTorch's", "Of a copy", "Bar"]
    return f"{machine(report['adapter'])}. A copy moves {report['copy_rate'] / 1e12:.2f} TB/s.\n\n{table(heads, lines)}"


def chart(report: Row) -> Figure:
    rows = [row for row in report["rows"] if row["bar"] and not math.isnan(row["torch_seconds"])]
    ratios = [row["torch_seconds"] / row["seconds"] for row in rows]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [timing(row, report["copy_rate"]).work for row in rows]
    colours = ["#2b7bba" if ratio >= 1 else "#d9822b" for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    labels = [f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}" for ratio in ratios]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.1, 4 * max(ratios, default=1)), xlabel="Speed over PyTorch's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.margins(y=0.01)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"widetile on {report['adapter']}, beside {report['torch']}", fontsize=10)
    return figure


def main(folder: Path) -> None:
    report = json.load(sys.stdin)
    torch.set_float32_matmul_precision("highest")
    # Deterministic mode would otherwise fill every new tensor first.
    torch.utils.deterministic.fill_uninitialized_memory = False
    report["torch"] = f"PyTorch {torch.__version__}"
    report["copy_rate"] = copy_rate()
    host = [Timing(name, report["host"][name], theirs) for name, theirs in host_rows().items()]
    for row in report["rows"]:
        row["torch_seconds"] = torch_seconds(row["case"])
        print(f"PyTorch {1e3 * row['torch_seconds']:10.4f} ms  {row['case']['name']}", file=sys.stderr)
    first = [Timing(f"first result of {name}", taken, math.nan) for name, taken in report["first_results"]]
    save(
        "compare",
        report["adapter"],
        [timing(row, report["copy_rate"]) for row in report["rows"]] + host + first,
        folder,
    )
    (folder / "table.md").write_text(headline(report))
    chart(report).savefig(folder / "chart.svg")
    print(f"{headline(report)}\nThis table, its chart and every other row are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
