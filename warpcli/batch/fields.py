"""From the flags to a field that fits an input."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.arrays import Array, DType, Sliceable
from warpcli.batch.options import FieldOptions, SamplingOptions
from warpcli.errors import Notice
from warpcli.fields.field import Field, Size
from warpcli.files.field_table import read_field
from warpcli.limits import MAX_PIXELS


def load_field(options: FieldOptions, *, max_pixels: int = MAX_PIXELS, lazy: bool = False) -> Field:
    """Read a field and apply `--flow-scale`. What there is to say is in its `notices`."""
    field = read_field(
        options.source,
        options.kind,
        map2=options.map2,
        format=options.format,
        size=options.size,
        shift=options.shift,
        max_pixels=max_pixels,
        lazy=lazy,
    )
    if options.flow_scale is None or options.flow_scale == 1:
        return field
    scaled = _Scaled(field.values, options.flow_scale)
    values = scaled[(slice(None),) * 4] if isinstance(field.values, np.ndarray) else scaled
    # Scaled offsets are no longer steps of the stored shift, but still need not fit the input.
    any_size = field.shift is not None and field.source_size is None
    return replace(field, values=values, shift=field.shift if any_size else None)


@dataclass(frozen=True, eq=False)
class _Scaled:
    values: Sliceable
    factor: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    def __getitem__(self, region: tuple[slice, ...], /) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self.values[region] * self.factor)


def fit_field(field: Field, size: Size, sampling: SamplingOptions) -> Field:
    """Apply `--resize-flow` for an input of `size`, and note a grid's unstated convention."""
    if field.kind == "flow" and sampling.resize_flow and field.size != size:
        from warpcli.ops.resize_field import resize_flow

        resized = resize_flow(field, size, sampling.resize_flow == "scale-vectors")
        return replace(resized, source_size=None, notices=field.notices)
    return note_alignment(field, sampling.align_corners)


def note_alignment(field: Field, align_corners: bool | None) -> Field:
    """Add to a grid's notices that it is read as not aligned, if nothing says how to read it."""
    if field.kind != "grid" or align_corners is not None or field.align_corners is not None:
        return field
    text = "the grid is read as not aligned. Say which with --align-corners or --no-align-corners."
    return replace(field, notices=(*field.notices, Notice("assumed-not-aligned", text)))
