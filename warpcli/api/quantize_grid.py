"""`warpcli.quantize_grid`."""

import operator

import numpy.typing as npt

from warpcli.api.arguments import field_argument
from warpcli.errors import WarpError, issue_warnings
from warpcli.fields.field import Size
from warpcli.ops.quantize_field import Quantization, quantize_field


def quantize_grid(
    *,
    flow: npt.ArrayLike | None = None,
    grid: npt.ArrayLike | None = None,
    map: npt.ArrayLike | None = None,
    input_shape: tuple[int, int] | None = None,
    align_corners: bool | None = None,
    shift: int | None = None,
    round: str = "half-up",
    march: str = "any",
) -> Quantization:
    """Quantize one of `flow`, `grid` and `map` to the int16 that a Horizon board takes.

    Args:
        input_shape: The height and width of the input to be warped. By default, a flow's own.
        align_corners: How a grid is read, and how Nash's form is written.
        shift: The fraction bits of an offset, from 0 to 8. By default, the board's rule.
        round: "half-up" or "half-even".
        march: "bayes" and "bayes-e" check those boards' limits. "nash" gives that board's
            normalized grid instead of offsets.

    Returns:
        A result with `values` (int16 `[N, H, W, 2]`), `kind`, `shift`, `scales`, `input_shape`,
        `align_corners`, `max_error`, `rms_error`, `saturated` and `unknown`. `warp` takes it as
        `flow=`, or in Nash's form as `grid=`.
    """
    field = field_argument(flow, grid, map)
    size = None if input_shape is None else _height_and_width(input_shape)
    result, notices = quantize_field(field, size, align_corners, shift, round, march)
    issue_warnings(notices)
    return result


def _height_and_width(shape: tuple[int, int]) -> Size:
    try:
        height, width = (operator.index(side) for side in shape)
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1:
        raise WarpError(f"input_shape takes a height and a width, from 1, not {shape!r}.")
    return height, width
