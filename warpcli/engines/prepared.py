"""A field prepared for a record of stages. It runs tiles natively, or by the NumPy model."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.arrays import Array, Box, Sliceable
from warpcli.engines import model, twin
from warpcli.engines.job import Job
from warpcli.engines.program import program_for
from warpcli.engines.stages import Counts, Stages
from warpcli.engines.window import STRAY_REACH, Window, read_heads
from warpcli.errors import Notice
from warpcli.native import warp as core


@dataclass(frozen=True, eq=False)
class Prepared:
    """A `TileWarp`. `dataclasses.replace(prepared, stages=...)` gives any mixture of stages."""

    job: Job
    stages: Stages
    field: Sliceable
    notices: tuple[Notice, ...] = ()

    def fit(self, source: Sliceable, threads: int = 1) -> "Prepared":
        values, notices = self.stages.values.fit(source, threads)
        if values is self.stages.values and not notices:
            return self
        stages = replace(self.stages, values=values)
        return replace(self, stages=stages, notices=self.notices + notices)

    def source_box(self, tile: Box) -> Box:
        return self._box(self.field[self.job.field_region(tile)], tile)

    @np.errstate(all="ignore")
    def positions(self, tile: Box) -> tuple[Array, Array]:
        """The x and y that a tile's pixels sample, before padding. Their N is the field's."""
        job, rule, real = self.job, self.stages.coordinates, self.stages.real
        field = self.field[job.field_region(tile)]
        rows, columns = np.ogrid[tile.y, tile.x]
        return (
            rule.locate(field[..., 0], columns, job.shape[2], job, real),
            rule.locate(field[..., 1], rows, job.shape[1], job, real),
        )

    def run(
        self, source: Sliceable, tile: Box, out: Array, mask: Array | None = None, threads: int = 1
    ) -> tuple[Notice, ...]:
        if 0 in tile.shape:
            return ()
        field = self.field[self.job.field_region(tile)]
        window = self._window(source, field, tile)
        if program := program_for(self.job, self.stages):
            counts = twin.run_tile(program, field, window, tile, out, mask, threads)
        else:
            counts = model.run_tile(self.job, self.stages, field, window, tile, out, mask)
        return self._notices(counts, field, tile)

    def _box(self, field: Array, tile: Box) -> Box:
        _, height, width, channels = self.job.shape
        if program := program_for(self.job, self.stages):
            top, bottom, left, right = core.reach(program.code, field, tile.y.start, tile.x.start)
        else:
            top, bottom, left, right = model.reach(self.job, self.stages, field, tile)
        if bottom < top:
            top = bottom = left = right = 0
        if "Float32Addressing" in self.stages.names:
            margin = -(-STRAY_REACH // channels)
            left, right = left - margin, right + margin
            if left < 0 or right >= width:  # a stray read runs on into the next row
                rows = -(-margin // width)
                top, bottom = max(top - rows, 0), min(bottom + rows, height - 1)
                left, right = 0, width - 1
        return Box(self.job.images_of(tile), slice(top, bottom + 1), slice(left, right + 1))

    def _window(self, source: Sliceable, field: Array, tile: Box) -> Window:
        if isinstance(source, np.ndarray):
            box = Box.whole(self.job.shape)._replace(n=self.job.images_of(tile))
        else:
            box = self._box(field, tile)
        heads = None
        if "Float32Addressing" in self.stages.names:
            heads = read_heads(source, box.n, STRAY_REACH)
        elif "ReadOrigin" in self.stages.names:
            heads = read_heads(source, box.n, self.job.shape[3])
        return Window(source[box.region], box, self.job.shape, heads)

    def _notices(self, counts: Counts, field: Array, tile: Box) -> tuple[Notice, ...]:
        if "NpuCoordinates" in self.stages.names and not self.job.sparse:
            fate = "which npu moves outside the image, or clamps if infinite under border padding"
        else:
            fate = "so they have no source and get the fill value"
        cause = "an unknown vector" if self.job.sparse else "a NaN or infinite position"
        notices = [
            Notice("no-source", f"{{count}} pixels have {cause}, {fate}.", counts.non_finite),
            Notice(
                "nan-leak",
                "npu: a NaN or Inf in pixel (0, 0) leaks into {count} pixels that have a tap "
                "outside the image. Make that pixel finite.",
                counts.leaked,
                hazard=True,
            ),
            Notice(
                "addressing",
                "npu: float32 addressing makes {count} pixels read wrong channels or neighbours. "
                "npu:addressing=exact turns that off, and `warpcli plan` gives a way round it.",
                counts.strayed,
                hazard=True,
            ),
        ]
        if counts.may_saturate and "BpuCoordinates" in self.stages.names:
            from warpcli.engines.saturation import tile_saturation

            notices += tile_saturation(self.job, self.stages.coordinates, field, tile)
        return tuple(notice for notice in notices if notice.count)
