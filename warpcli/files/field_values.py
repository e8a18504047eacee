"""A field's values as they lie in one or two files, read whole or by region."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from warpcli.arrays import Array, nhwc_shape, to_nhwc
from warpcli.files.raster import Raster, Region
from warpcli.files.table import open_raster

Part = tuple[Raster, str]
"""An open file, and its layout."""


class FieldValues:
    """`[N, H, W, 2]`, made by `decode` from the NHWC values of each part."""

    def __init__(self, parts: list[Part], decode: Callable[..., Array]) -> None:
        self.parts, self.decode = parts, decode
        shapes = [nhwc_shape(raster.shape, layout) for raster, layout in parts]
        self.shape: tuple[int, ...] = (*shapes[0][:3], 2)
        samples = (
            np.zeros((1, 1, 1, shape[3]), raster.dtype)
            for shape, (raster, _) in zip(shapes, parts, strict=True)
        )
        self.dtype = decode(*samples).dtype

    @property
    def streamable(self) -> bool:
        return all(raster.streamable and raster.source.on_disk for raster, _ in self.parts)

    def read(self) -> Array:
        return self._decode([to_nhwc(raster.read(), layout) for raster, layout in self.parts])

    def __getitem__(self, region: Region, /) -> Array:
        *box, channels = region + (slice(None),) * (4 - len(region))
        axes = dict(zip("nhwc", (*box, slice(None)), strict=True))
        stored = [
            to_nhwc(raster[tuple(axes[axis] for axis in layout)], layout)
            for raster, layout in self.parts
        ]
        return self._decode(stored)[..., channels]

    def _decode(self, stored: list[Array]) -> Array:
        with np.errstate(all="ignore"):
            return self.decode(*stored)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the files again."""
        places = [
            (os.path.abspath(raster.name), raster.source.member, raster.max_pixels, layout)
            for raster, layout in self.parts
        ]
        return _reopen, (places, self.decode)


def _reopen(
    places: list[tuple[str, str | None, int, str]], decode: Callable[..., Array]
) -> FieldValues:
    parts = []
    for path, member, max_pixels, layout in places:
        source = f"{path}:{member}" if member else path
        parts.append((open_raster(source, max_pixels=max_pixels, ignore_exif=True), layout))
    return FieldValues(parts, decode)
