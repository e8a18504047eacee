"""Draws the ratios that `warp.py --json` saved: chart.py RATIOS.json PICTURE.png"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from workloads import FIELDS


def main() -> None:
    rows = json.loads(Path(sys.argv[1]).read_text())
    works = list(dict.fromkeys(row["work"] for row in rows))
    counts = sorted({row["threads"] for row in rows})
    figure = Figure(figsize=(10, 1.2 + 0.27 * len(works)), layout="constrained")
    panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
    for axes, threads in zip(panels, counts, strict=True):
        own = [row for row in rows if row["threads"] == threads]
        for field, marker in zip(FIELDS, "osD^", strict=True):
            points = [(r["ratio"], works.index(r["work"])) for r in own if r["field"] == field]
            axes.scatter(*zip(*points, strict=True), s=24, marker=marker, alpha=0.8, label=field)
        targets = [(r["target"], works.index(r["work"])) for r in own if r["field"] != "random"]
        axes.scatter(*zip(*targets, strict=True), s=130, marker="|", color="black", label="target")
        axes.axvline(1, color="grey", linewidth=1)
        axes.grid(color="0.92")
        axes.set(axisbelow=True, xlabel="warpcli's speed over the fastest peer's")
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}")
    panels[0].set_yticks(range(len(works)), works)
    panels[0].set(ylim=(len(works) - 0.3, -0.7), xlim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", ncols=5)
    figure.savefig(sys.argv[2], dpi=100)


if __name__ == "__main__":
    main()
