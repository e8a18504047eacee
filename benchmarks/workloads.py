"""The inputs and the four fields of the kernel benchmarks."""

import functools
from pathlib import Path

import cv2
import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).parent.parent
SINTEL = ROOT.parent / "shared/data/flow/sintel/flow.flo"
FLOW_FILE = SINTEL if SINTEL.exists() else ROOT / "samples/swirl.flo"
FIELDS = ("flow", "lens", "rotation", "random")

Size = tuple[int, int]


def noise(shape: tuple[int, ...], dtype: str) -> npt.NDArray:
    """No kernel's time depends on the values, and noise shows a misplaced tap best."""
    values = np.random.default_rng(0).random(shape, np.float32)
    return values if dtype == "float32" else (values * np.iinfo(dtype).max).astype(dtype)


@functools.lru_cache(maxsize=2)
def positions(field: str, source: Size, output: Size) -> npt.NDArray:
    """A map, `[H, W, 2]`. Sizes are height, then width."""
    (height, width), (rows, columns) = source, output
    # From -1 to 1 between the outer edges.
    v, u = np.meshgrid(*((2 * np.arange(n) + 1) / n - 1 for n in output), indexing="ij")
    if field == "flow":
        flow = cv2.readOpticalFlow(str(FLOW_FILE))
        moved = cv2.resize(flow, (columns, rows)) * 2 / flow.shape[1::-1]
        u, v = u + moved[..., 0], v + moved[..., 1]
    elif field == "lens":
        gain = 1 - 0.12 * (u**2 + v**2) + 0.015 * (u**2 + v**2) ** 2
        u, v = u * gain, v * gain
    elif field == "rotation":
        cos, sin, aspect = np.cos(np.pi / 6), np.sin(np.pi / 6), columns / rows
        u, v = cos * u - sin * v / aspect, sin * u * aspect + cos * v
    else:
        u, v = np.random.default_rng(1).uniform(-1, 1, (2, rows, columns))
    x, y = ((u + 1) * width - 1) / 2, ((v + 1) * height - 1) / 2
    return np.stack([x, y], axis=-1).astype(np.float32)


def as_grid(pixels: npt.NDArray, source: Size, batch: int) -> npt.NDArray:
    grid = ((2 * pixels.astype(np.float64) + 1) / source[::-1] - 1).astype(np.float32)
    return np.repeat(grid[None], batch, axis=0)
