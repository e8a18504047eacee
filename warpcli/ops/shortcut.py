"""A straight way to the kernel for a small warp that has been checked once already.

At 32x32, checking and preparing take ten times as long as the warp.
"""

import math
from collections.abc import Callable

import numpy as np

from warpcli.arrays import Array, nhwc_shape, resolve_layout, to_nhwc
from warpcli.engines.npu import Float32Addressing, ReadOrigin
from warpcli.engines.prepared import Prepared
from warpcli.engines.program import program_for
from warpcli.engines.reference import PlainValues
from warpcli.engines.twin import THREAD_ELEMENTS, takes_blocks
from warpcli.fields.field import Field, field_layout
from warpcli.native import warp as core
from warpcli.ops.field_checks import may_be_pixels
from warpcli.ops.warp import Warped, WarpSettings, prepare_warp

Shortcut = Callable[[Array, Array], Array | None]
"""From an input and a field to the result, or to None if there may be something to warn of."""


def make_shortcut(
    array: Array, values: Array, field: Field, settings: WarpSettings, layout: str, warped: Warped
) -> Shortcut | None:
    """For calls whose shapes, strides, types and settings are those of the one that gave `warped`."""
    shape, dtype = warped.array.shape, warped.array.dtype
    if not 0 < math.prod(shape) < 2 * THREAD_ELEMENTS or values.dtype != field.values.dtype:
        return None
    layout = resolve_layout(array.shape, layout)
    prepared, _ = prepare_warp(nhwc_shape(array.shape, layout), array.dtype, field, settings)
    if not isinstance(prepared, Prepared) or prepared.notices:
        return None
    if isinstance(prepared.stages.addressing, Float32Addressing):
        return None
    program = program_for(prepared.job, prepared.stages)
    plain = isinstance(prepared.stages.values, PlainValues) and dtype.isbuiltin == 1
    if not (program and program.is_direct and plain and array.dtype == dtype):
        return None
    layouts = (layout, field_layout(values.shape), warped.layout)
    # Whether the NPU may take blocks depends on the data.
    by_blocks = not isinstance(prepared.stages.outside, ReadOrigin) and takes_blocks(
        program, to_nhwc(array, layout), to_nhwc(warped.array, warped.layout), threads=1
    )
    kernel = core.whole_warp((by_blocks and program.block_code) or program.code, layouts)
    is_grid = field.kind == "grid"

    def shortcut(array: Array, values: Array) -> Array | None:
        out = np.empty(shape, dtype)
        return None if (is_grid and may_be_pixels(values)) or kernel(array, values, out) else out

    return shortcut
