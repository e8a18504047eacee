"""`warpcli.warp`."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from warpcli.api.arguments import field_argument, native_notices
from warpcli.arrays import Array, as_array
from warpcli.errors import WarpError, issue_warnings
from warpcli.fields.quantized import QuantizedGrid
from warpcli.native.warp import forced_path
from warpcli.ops.shortcut import Shortcut, make_shortcut
from warpcli.ops.warp import WarpSettings, warp_array

MAX_SHORTCUTS = 256
_shortcuts: dict[object, Shortcut | None] = {}


def warp(
    array: npt.ArrayLike,
    *,
    flow: npt.ArrayLike | QuantizedGrid | None = None,
    grid: npt.ArrayLike | QuantizedGrid | None = None,
    map: npt.ArrayLike | None = None,
    engine: str = "reference",
    mode: str = "bilinear",
    padding: str = "zeros",
    align_corners: bool | None = None,
    layout: str = "auto",
    threads: int | None = None,
    fill: float | Sequence[float] = 0,
    keep_flow_size: bool = False,
) -> Array:
    """Sample `array` at the positions that one of `flow`, `grid` and `map` gives.

    A flow holds offsets in pixels, a grid positions in [-1, 1], and a map positions in pixels,
    each as `[N,] H, W, 2` or `[N,] 2, H, W` with x first. The result is a new array of the
    field's height and width, and of the input's type, channels and layout.

    Raises `WarpError` for bad input, and `UnsupportedError` for what the engine's device lacks.
    A hazard that the data meets gives a `HazardWarning`.
    """
    key = None
    values = flow if grid is map is None else grid if flow is map is None else map
    if type(array) is type(values) is np.ndarray and type(fill) is int:
        kinds = flow is None, grid is None, map is None
        options = engine, mode, padding, align_corners, layout, threads, fill, keep_flow_size
        arrays = array.shape, array.strides, array.dtype, values.shape, values.dtype
        key = arrays, kinds, options, forced_path()
        try:
            shortcut = _shortcuts.get(key)
        except TypeError:  # an option of the wrong type, which is refused below
            key = shortcut = None
        if shortcut and (result := shortcut(array, values)) is not None:
            return result

    settings = WarpSettings(
        engine, mode, padding, align_corners, _fill(fill), keep_flow_size=keep_flow_size
    )
    field = field_argument(flow, grid, map)
    array = as_array(array, "the input")
    warped = warp_array(array, field, settings, layout, threads=threads)
    if warped.notices:
        _shortcuts.pop(key, None)  # or each call that warns would warp twice
    elif key and key not in _shortcuts:
        if len(_shortcuts) >= MAX_SHORTCUTS:
            _shortcuts.clear()
        _shortcuts[key] = make_shortcut(
            array, np.asarray(values), field, settings, layout, warped, threads
        )
    issue_warnings(native_notices() + warped.notices)
    return warped.array


def _fill(fill: float | Sequence[float]) -> tuple[float, ...]:
    try:
        return tuple(np.asarray(fill, np.float64).ravel().tolist())
    except (TypeError, ValueError):
        raise WarpError(f"fill takes a number, or one for each channel, not {fill!r}.") from None
