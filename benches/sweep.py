"""What the benchmarks' Python halves share: their device, their timing, and the data file of all their rows."""

import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.benchmark import Timer

Call = Callable[[], object]

DEVICE = "mps" if torch.backends.mps.is_available() else "cuda"
FLOATS = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
FOLDER = Path("target/compare")
COLUMNS = ["benchmark", "work", "widetile_ms", "pytorch_ms", "speed_over_pytorch", "share_of_copy", "machine"]


@dataclass(frozen=True)
class Timing:
    """One row. Times are in seconds, and NaN stands for what was not measured."""

    work: str
    ours: float
    theirs: float
    share_of_copy: float = math.nan

    def cells(self) -> list[str]:
        numbers = [digits(1e3 * self.ours), digits(1e3 * self.theirs), digits(self.theirs / self.ours)]
        return [self.work, *numbers, "" if math.isnan(self.share_of_copy) else f"{self.share_of_copy:.0%}"]


def digits(value: float) -> str:
    """Three significant digits, with no exponent."""
    return "" if math.isnan(value) else f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def seconds(call: Call) -> float:
    call()
    return float(Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=0.2).median)


def copy_rate() -> float:
    """The bytes that a copy of 1 GiB reads and writes in a second."""
    source, target = (torch.zeros(1 << 28, device=DEVICE) for _ in range(2))
    return float(2 * source.nbytes / seconds(lambda: target.copy_(source)))


def table(heads: list[str], lines: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heads) - 1)
    return "".join(f"| {' | '.join(line)} |\n" for line in [heads, rule, *lines])


def machine(adapter: str) -> str:
    return f"{adapter}, PyTorch {torch.__version__}"


def save(benchmark: str, adapter: str, timings: list[Timing], folder: Path = FOLDER) -> None:
    """Replaces this benchmark's rows in sweep.csv, and keeps the others'."""
    path = folder / "sweep.csv"
    earlier = list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[1:] if path.exists() else []
    own = [[benchmark, *timing.cells(), machine(adapter)] for timing in timings]
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [COLUMNS, *(row for row in earlier if row[0] != benchmark), *own]
        )


def publish(benchmark: str, adapter: str, timings: list[Timing]) -> None:
    """Prints the rows, and saves them."""
    heads = ["Work", "widetile, ms", "PyTorch, ms", "Speed over PyTorch's", "Of a copy"]
    print(f"{machine(adapter)}\n\n{table(heads, [timing.cells() for timing in timings])}")
    save(benchmark, adapter, timings)
