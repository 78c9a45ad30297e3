"""PyTorch's half of `cargo bench --bench compare`.

It reads widetile's figures as JSON, times the same calls in the same way, and writes
results.json, table.md and chart.svg into the folder that it is given.
"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

Row = dict[str, Any]
Call = Callable[[], object]

FILL_SECONDS = 0.02
# A call this slow is timed once: its warm-up is lost in it.
SLOW_SECONDS = 0.5
GIBIBYTE = 1 << 30
DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
}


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


def copy_rate() -> float:
    """Bytes read and written in a second."""
    source = make([GIBIBYTE // 4], "f32", False, 0)
    target = torch.empty_like(source)
    return 2 * GIBIBYTE / seconds(lambda: target.copy_(source))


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


def cell(value: float | None, style: str) -> str:
    return "" if value is None or math.isnan(value) else format(value, style)


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    return "" if math.isnan(value) else f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table(heads: list[str], lines: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heads) - 1)
    return "".join(f"| {' | '.join(line)} |\n" for line in [heads, rule, *lines])


def tables(report: Row) -> str:
    def times(name: str, ours: float, theirs: float) -> list[str]:
        return [name, digits(1e3 * ours), digits(1e3 * theirs), cell(theirs / ours, ",.2f")]

    def line(row: Row) -> list[str]:
        cells = times(row["case"]["name"], row["seconds"], row["torch_seconds"])
        if is_matmul(row) or is_indexing(row):
            return [*cells, cell(row["bar"], ".2f")]
        shares = [row["bytes"] / row[key] / report["copy_rate"] for key in ("seconds", "torch_seconds")]
        return [*cells, *(cell(share, ".0%") for share in [*shares, row["bar"]])]

    heads = ["Work", "widetile, ms", "PyTorch, ms", "Speed over PyTorch's"]
    rows, host = report["rows"], report["host"]
    streaming = [row for row in rows if not is_matmul(row) and not is_indexing(row)]
    parts = [
        f"{report['adapter']}, {report['torch']}. A device copy moves {report['copy_rate'] / 1e12:.2f} TB/s.\n",
        table([*heads, "Bar"], [line(row) for row in rows if is_matmul(row)]),
        table([*heads, "Of a copy", "PyTorch's", "Bar"], [line(row) for row in streaming]),
        table([*heads, "Bar"], [line(row) for row in rows if is_indexing(row)]),
        table(heads, [times(name, host[name], theirs) for name, theirs in report["torch_host"].items()]),
        table(["First result", "ms"], [[name, cell(1e3 * taken, ".0f")] for name, taken in report["first_results"]]),
    ]
    return "\n".join(parts)


def chart(report: Row) -> Figure:
    rows = [row for row in report["rows"] if row["bar"] and not math.isnan(row["torch_seconds"])]
    ratios = [row["torch_seconds"] / row["seconds"] for row in rows]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [("matmul " if is_matmul(row) else "") + row["case"]["name"] for row in rows]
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
    report["torch_host"] = host_rows()
    for row in report["rows"]:
        row["torch_seconds"] = torch_seconds(row["case"])
        print(f"PyTorch {1e3 * row['torch_seconds']:10.4f} ms  {row['case']['name']}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(report))
    (folder / "table.md").write_text(tables(report))
    chart(report).savefig(folder / "chart.svg")
    print(f"{tables(report)}\nThe table and the chart are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
