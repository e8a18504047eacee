"""Array types, layouts and conversions that every layer shares."""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from warpcli.errors import WarpError, unknown_name

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

LAYOUTS = ("hw", "hwc", "chw", "nhwc", "nchw")


class Sliceable(Protocol):
    """An array, or a file that reads just the region asked for, given one slice for each axis."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> DType: ...
    def __getitem__(self, region: tuple[slice, ...], /) -> Array: ...


class Box(NamedTuple):
    """Images, rows and columns of an NHWC array, as slices with both ends given."""

    n: slice
    y: slice
    x: slice

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Box":
        return cls(slice(0, shape[0]), slice(0, shape[1]), slice(0, shape[2]))

    @property
    def shape(self) -> tuple[int, int, int]:
        n, y, x = self
        return n.stop - n.start, y.stop - y.start, x.stop - x.start

    @property
    def region(self) -> tuple[slice, ...]:
        """The index of this box, with all channels."""
        return (*self, slice(None))


def as_array(value: object, name: str) -> Array:
    """View a caller's argument as an array of real numbers."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise WarpError(f"{name} cannot be viewed as a NumPy array: {error}") from None
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        raise WarpError(f"{name} holds {array.dtype}, not real numbers. Convert it with astype().")
    return array


def is_float(dtype: DType) -> bool:
    """True for NumPy's floats and for those of `ml_dtypes`."""
    return dtype.kind == "f" or dtype.type.__name__.startswith(("float", "bfloat"))


def named_dtype(name: str) -> DType:
    """A type of NumPy's or of `ml_dtypes`."""
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name)


def refuse_volume(shape: tuple[int, ...]) -> None:
    if len(shape) == 5:
        raise WarpError(
            f"shape {shape} is a volume's, and warpcli warps 2-D images only. "
            "Reshape it to 4 axes or fewer."
        )


def resolve_layout(shape: tuple[int, ...], layout: str = "auto") -> str:
    """The layout of an array of this shape: the one given, checked, or the one that it implies."""
    refuse_volume(shape)
    if layout != "auto":
        if layout not in LAYOUTS:
            raise unknown_name("layout", layout, ("auto", *LAYOUTS))
        if len(layout) != len(shape):
            raise WarpError(
                f"shape {shape} has {len(shape)} axes, but layout {layout} has {len(layout)}. "
                "Name the right one with --layout."
            )
        return layout
    if len(shape) == 2:
        return "hw"
    if len(shape) == 4:
        return "nhwc" if shape[3] <= 4 else "nchw"
    if len(shape) != 3:
        raise WarpError(
            f"shape {shape} is not an image or a batch of images, which have 2, 3 or 4 axes. "
            f"Reshape it to one of: {', '.join(LAYOUTS)}."
        )
    if (shape[0] <= 4) == (shape[2] <= 4):
        raise WarpError(
            f"shape {shape} could have its channels first or last. "
            "Say which with --layout chw or --layout hwc."
        )
    return "chw" if shape[0] <= 4 else "hwc"


def to_nhwc(array: Array, layout: str) -> Array:
    """A view with the axes N, H, W and C."""
    if layout[0] != "n":
        array = array[None]
    if layout == "hw":
        return array[..., None]
    return array if layout[-1] == "c" else array.transpose(0, 2, 3, 1)


def from_nhwc(array: Array, layout: str) -> Array:
    """Undo `to_nhwc`. A layout with no N needs a batch of one."""
    if layout == "hw":
        array = array[..., 0]
    elif layout[-1] != "c":
        array = array.transpose(0, 3, 1, 2)
    return array if layout[0] == "n" else array[0]


def nhwc_shape(shape: tuple[int, ...], layout: str) -> tuple[int, int, int, int]:
    sizes = dict(zip(layout, shape, strict=True))
    return sizes.get("n", 1), sizes["h"], sizes["w"], sizes.get("c", 1)


def shape_in_layout(nhwc: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return tuple(nhwc["nhwc".index(axis)] for axis in layout)


def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def cast(values: Array, dtype: npt.DTypeLike) -> Array:
    """Convert without rescaling. Integers round half to even and saturate, and NaN gives 0."""
    target = np.dtype(dtype)
    if values.dtype == target:
        return values
    if is_float(target) or values.dtype.kind == "b":
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(target)
    low, high = integer_range(target)
    if not is_float(values.dtype):
        own_low, own_high = integer_range(values.dtype)
        return np.asarray(np.clip(values, max(low, own_low), min(high, own_high)), target)
    narrow = target.itemsize <= 2 and values.dtype.itemsize <= 4
    with np.errstate(invalid="ignore"):
        rounded: Array = np.rint(values.astype(np.float32 if narrow else np.float64, copy=False))
        rounded[np.isnan(rounded)] = 0
        result = np.clip(rounded, low, high, out=rounded).astype(target)
    if target.itemsize == 8:  # float64 rounds the largest value up, out of range
        result[rounded >= float(high)] = high
    return result
