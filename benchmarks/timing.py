"""Interleaved timing and Markdown tables, shared by the benchmarks."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    median: float
    """Seconds for one call."""
    spread: float
    """The interquartile range, as a share of the median."""

    def __str__(self) -> str:
        return f"{self.median * 1e3:#.3g}".rstrip(".") + f" ±{self.spread:.0%}"


def race(
    runners: Mapping[str, Callable[[], object]], rounds: int = 9, calls: int = 1, rest: float = 0
) -> dict[str, Timing]:
    """Time the runners in turn, so that the machine's drift falls on all alike.

    Each is called once to warm up. `rest` lets a peer's spinning threads go to sleep.
    """
    for runner in runners.values():
        runner()
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            time.sleep(rest)
            start = time.perf_counter()
            for _ in range(calls):
                runner()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: summarize(samples) for name, samples in seconds.items()}


def summarize(samples: Sequence[float]) -> Timing:
    median = statistics.median(samples)
    if len(samples) < 2:
        return Timing(median, 0.0)
    low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
    return Timing(median, (high - low) / median)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
