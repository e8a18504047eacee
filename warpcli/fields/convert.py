"""Conversions between flows, grids and maps, all in float64."""

from dataclasses import replace

import numpy as np

from warpcli.arrays import Array
from warpcli.fields.field import Field, Kind, Size


def convert_axis(
    values: Array, kind: Kind, to: Kind, pixel: Array, size: int, align_corners: bool
) -> Array:
    """One component of a field as another kind.

    `pixel` is each output pixel's own coordinate on that axis, and `size` is the input's.
    """
    with np.errstate(all="ignore"):
        values = values.astype(np.float64)
        if kind == to:
            return values
        position = values
        if kind == "flow":
            position = values + pixel
        elif kind == "grid":
            position = unnormalize(values, size, align_corners)
        if to == "flow":
            return np.asarray(position - pixel)
        return normalize(position, size, align_corners) if to == "grid" else position


def unnormalize(grid: Array, size: int, align_corners: bool) -> Array:
    """From [-1, 1] to pixels, in the type of `grid`."""
    real = grid.dtype.type
    if align_corners:
        return np.asarray(((grid + 1) / 2) * real(size - 1))
    return np.asarray(((grid + 1) * real(size) - 1) / 2)


def normalize(position: Array, size: int, align_corners: bool) -> Array:
    """From pixels to [-1, 1]. An aligned axis of one pixel maps everything to that pixel."""
    if align_corners:
        return np.asarray(2 * position / max(size - 1, 1) - 1)
    return np.asarray((2 * position + 1) / size - 1)


def convert_field(field: Field, to: Kind, source_size: Size, align_corners: bool) -> Field:
    """The same positions as another kind, in float64."""
    values = field.array
    (height, width), (rows, columns) = source_size, field.size
    x = convert_axis(values[..., 0], field.kind, to, np.arange(columns), width, align_corners)
    y = convert_axis(
        values[..., 1], field.kind, to, np.arange(rows)[:, None], height, align_corners
    )
    return replace(
        field,
        kind=to,
        values=np.stack([x, y], axis=-1),
        align_corners=align_corners if to == "grid" else None,
        shift=field.shift if to == field.kind else None,
        half_bits=0,
    )
