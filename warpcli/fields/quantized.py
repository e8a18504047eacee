"""Fields in int16, as Horizon's boards take them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from warpcli.arrays import Array
from warpcli.fields.field import Field, Size

NO_SOURCE = -32768
"""What stands for an unknown vector, which int16 cannot mark: the farthest value up and left."""


@dataclass(frozen=True, eq=False)
class QuantizedGrid:
    values: Array
    """int16 `[N, H, W, 2]`, x then y."""
    kind: Literal["offsets", "nash"]
    """Offsets in pixels, or the normalized grid of Nash boards."""
    shift: int | None
    """The fraction bits of offsets, and None for Nash's form."""
    scales: tuple[float, float]
    """What one step is worth in x and in y."""
    input_shape: Size | None
    """The height and width of the input that it was made for, if known."""
    align_corners: bool

    def to_field(self) -> Field:
        """Offsets as a flow, exactly, or Nash's form as a grid."""
        if self.kind == "nash":
            values = self.values * np.array(self.scales)
            return Field("grid", values, self.align_corners, self.input_shape)
        values = np.multiply(self.values, self.scales[0], dtype=np.float32)
        return Field("flow", values, source_size=self.input_shape, shift=self.shift)


def offsets_grid(values: Array, shift: int, input_shape: Size | None = None) -> QuantizedGrid:
    return QuantizedGrid(values, "offsets", shift, (2.0**-shift,) * 2, input_shape, False)


def nash_grid(values: Array, input_shape: Size, align_corners: bool) -> QuantizedGrid:
    scales = nash_scales(input_shape, align_corners)
    return QuantizedGrid(values, "nash", None, scales, input_shape, align_corners)


def nash_scales(input_shape: Size, align_corners: bool) -> tuple[float, float]:
    """For x, then y. They take int16's range one pixel past each side of the input."""
    y, x = ((1 + 2 / max(side - align_corners, 1)) / 32767 for side in input_shape)
    return x, y


class UnscaledNash(Field):
    """Nash's steps from a file with no header. Their scales wait for the input's size."""


def scaled_for(field: Field, input_shape: Size, align_corners: bool | None) -> Field:
    """Give `UnscaledNash` its scales. Any other field is returned as it is."""
    if not isinstance(field, UnscaledNash):
        return field
    values = field.array * np.array(nash_scales(input_shape, bool(align_corners)))
    return Field("grid", values, notices=field.notices)
