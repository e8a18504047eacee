"""For each element, the largest error that ordinary rounding can cause. See docs/bounds.md.

An engine samples somewhere in a small box round the exact position. The interpolant's extremes
over that box lie at its corners or on the pixel lines that cross it, so `reference` probes those.
"""

import itertools
from dataclasses import replace

import numpy as np

from warpcli.arrays import Array, Box, integer_range, is_float
from warpcli.compare.places import bands, exact_positions
from warpcli.compare.results import Bound
from warpcli.compare.rounding import float_rounding, rounding_of
from warpcli.engines.job import Job, TileWarp
from warpcli.engines.prepared import Prepared
from warpcli.engines.reference import reference_stages
from warpcli.fields.field import Field
from warpcli.threads import parallel_map

BAND_ELEMENTS = 2**17
MAX_REACH = 1.0
"""Where rounding can move a position by more pixels than this, any value is within the bound."""
CUBIC_CURVATURE = 9
"""Between probes, bicubic departs from a plane by at most this x largest tap x reach^2."""


class Bounds:
    """Between the outputs of two fitted engines. For a dump, both are the engine it is held to."""

    def __init__(self, source: Array, field: Field, expected: TileWarp, actual: TileWarp) -> None:
        """`source` is NHWC."""
        self.field, self.job = field, expected.job
        job = self.job
        narrow = np.can_cast(job.dtype, np.float32) and max(job.shape[1:3]) <= 2**16
        self.real = np.dtype(np.float32 if narrow else np.float64)
        self.expected, self.actual = rounding_of(expected), rounding_of(actual)
        self.probing = float_rounding(job, self.real)
        blank = expected.stages.outside.blank(job) if isinstance(expected, Prepared) else None
        self.fill = blank or job.fill
        self.source = _finite(source.astype(self.real, copy=False))
        self.largest = None
        if source.dtype.kind not in "biu" or source.dtype.itemsize > 1:
            self.largest = _largest_nearby(self.source, job)

    def check(self, expected: Array, actual: Array, threads: int) -> Bound:
        """Both are NHWC. A NaN or Inf that disagrees is left to the gates, which always fail it."""

        @np.errstate(all="ignore")
        def check_band(tile: Box) -> tuple[int, float]:
            left, right = (side[tile.region].astype(self.real) for side in (expected, actual))
            error = np.abs(right - left)
            if not np.isfinite(error.max()):
                error[~(np.isfinite(left) & np.isfinite(right))] = 0
            if not error.any():
                return 0, 0.0
            ratio = np.divide(error, self.of(tile, left), out=error)
            return int(np.count_nonzero(ratio > 1)), float(np.fmax.reduce(ratio, None, initial=0))

        found = parallel_map(check_band, bands(self.job.out_shape, BAND_ELEMENTS), threads)
        return Bound(sum(count for count, _ in found), max((r for _, r in found), default=0.0))

    @np.errstate(all="ignore")
    def of(self, tile: Box, expected: Array) -> Array:
        """The bound on each element of a tile within one image, given its expected values."""
        job = self.job
        x, y = exact_positions(job, self.field, tile)
        rows, columns = np.ogrid[tile.y, tile.x]
        xs, x_reach = self._probes(x, columns, job.shape[2])
        ys, y_reach = self._probes(y, rows, job.shape[1])
        source = self.source[job.images_of(tile)]
        low, high, probe = (np.empty_like(expected, self.real) for _ in range(3))
        low[...], high[...] = np.inf, -np.inf
        for place in itertools.product(xs, ys):
            self._sample(source, place, probe, job.mode, job.padding)
            np.minimum(low, probe, out=low)
            np.maximum(high, probe, out=high)

        largest: Array | float = 256.0
        if self.largest is not None:
            padding = "border" if job.padding == "zeros" else job.padding
            middle = (xs[0] + xs[1]) / 2, (ys[0] + ys[1]) / 2
            self._sample(self.largest[job.images_of(tile)], middle, probe, "nearest", padding)
            largest = probe
        if job.mode == "bicubic":
            bend = (CUBIC_CURVATURE * (x_reach**2 + y_reach**2))[..., None] * largest
            low, high = low - bend, high + bend
            if not is_float(job.out_dtype):  # an overshoot saturates
                low, high = (np.clip(end, *integer_range(job.out_dtype)) for end in (low, high))

        own, other = (
            (side.relative + self.probing.relative) * largest
            + (side.absolute + self.probing.absolute)
            for side in (self.expected, self.actual)
        )
        # A hazard in the expected output must not widen the bound.
        held = np.minimum(np.maximum(expected, low - own), high + own)
        bound = np.maximum(high - held, held - low) + other
        unbounded = np.maximum(x_reach, y_reach) > MAX_REACH
        if unbounded.any():
            bound[unbounded] = np.inf
        return np.asarray(bound * (1 + 8 * self.probing.unit))  # these sums round as well

    def _probes(self, position: Array, pixel: Array, size: int) -> tuple[list[Array], Array]:
        """Along one axis: the box's two ends and the pixel lines between them, and its reach."""
        job = self.job
        position[np.isinf(position)] = np.nan  # no source, under any padding
        reach = self.actual.reach(position, pixel, size, job)
        if self.expected != self.actual:
            reach = np.maximum(reach, self.expected.reach(position, pixel, size, job))
        reach += self.probing.unit * (3 * np.abs(position) + 3 * size)
        low, high = position - reach, position + reach
        if job.padding in ("zeros", "border"):  # further out, every position samples alike
            low, high = (np.clip(end, -2, size + 1) for end in (low, high))
            reach = (high - low) / 2
        low, high = low.astype(self.real), high.astype(self.real)
        line = np.ceil(low)
        probes = [low, high]
        for _ in range(2):
            if (line < high).any():
                probes.append(np.minimum(line, high))
            line += 1
        return probes, reach

    def _sample(
        self, source: Array, place: tuple[Array, Array], out: Array, mode: str, padding: str
    ) -> None:
        job = replace(
            self.job,
            shape=(1, *self.job.shape[1:]),
            dtype=source.dtype,
            out_dtype=self.real,
            kind="map",
            field_shape=(1, out.shape[1], out.shape[2]),
            mode=mode,
            padding=padding,
            fill=self.fill,
            shift=None,
        )
        field = np.stack(place, axis=1).transpose(0, 2, 3, 1)
        probe = Prepared(job, reference_stages(job, self.real.name), field)
        probe.run(source, Box.whole(out.shape), out)


def _finite(source: Array) -> Array:
    """An output that is finite has used no NaN or Inf, or has taken it for 0."""
    finite = np.isfinite(source)
    return source if finite.all() else np.where(finite, source, 0)


def _largest_nearby(source: Array, job: Job) -> Array:
    """The largest magnitude that a box near each pixel can have among its taps."""
    largest = np.abs(source)
    spare = np.empty_like(largest)
    for axis in (1, 2) * (3 if job.mode == "bicubic" else 2):
        old, new = np.moveaxis(largest, axis, 0), np.moveaxis(spare, axis, 0)
        np.maximum(old[:-1], old[1:], out=new[:-1])
        new[-1] = np.maximum(old[-1], old[0]) if job.padding == "wrap" else old[-1]
        np.maximum(new[1:], old[:-1], out=new[1:])
        if job.padding == "wrap":
            np.maximum(new[0], old[-1], out=new[0])
        largest, spare = spare, largest
    return largest
