"""The model's three operations on the fastest path there is. Arrays are stacks of matrices."""

import functools
from types import ModuleType

import numpy as np

from warpcli.arrays import Array
from warpcli.native import dispatch
from warpcli.quant import model
from warpcli.quant.formats import FORMATS, Format
from warpcli.quant.quality import Quality
from warpcli.quant.settings import Block, Settings

_NATIVE_TYPES = ("float32", "float16", "bfloat16")
"""In the order of the kernel's `Type` enumeration."""


def quantize(x: Array, codes: Array, scale: Array, settings: Settings) -> None:
    """Fill `codes` (uint8) and `scale`."""
    native, isa = _native()
    if not native:
        codes[...], scale[...] = model.quantize(x, settings)
        return
    integer = settings.dst_type == "int8"
    native.quantize(
        isa,
        *_floats(x),
        codes,
        scale,
        settings.block,
        b"" if integer else _cast_table(settings.dst_type, settings.round_mode),
        settings.dst_type_max,
        settings.min_scale,
        settings.round_mode == "round",
        settings.chip == "a2",
    )


def dequantize(out: Array, codes: Array, scale: Array, number_format: Format, block: Block) -> None:
    """Fill `out`."""
    native, isa = _native()
    if not native:
        out[...] = model.dequantize(codes, scale, number_format, block, out.dtype)
        return
    target = out if out.dtype.name in _NATIVE_TYPES else np.empty(out.shape, np.float32)
    native.dequantize(
        isa, *_floats(target), _packed(codes), _packed(scale), block, number_format.values
    )
    if target is not out:
        out[...] = target


def measure(x: Array, codes: Array, scale: Array, number_format: Format, block: Block) -> Quality:
    native, isa = _native()
    if not native:
        return model.measure(x, codes, scale, number_format, block)
    totals = native.measure(
        isa, *_floats(x), codes, scale, block, number_format.values, number_format.limits
    )
    return Quality(x.size, *totals)


def _native() -> tuple[ModuleType | None, int]:
    isa = dispatch.PATHS.index(dispatch.current_path())
    return dispatch.kernels("quant") if isa else None, isa


@functools.cache
def _cast_table(dst_type: str, round_mode: str) -> bytes:
    """The code for each upper half of a float32: see `table_key` in the kernel."""
    keys = np.arange(2**16, dtype=np.uint32) << 16
    return FORMATS[dst_type].cast(keys.view(np.float32), round_mode).tobytes()


def _floats(x: Array) -> tuple[Array, int]:
    """A buffer that the kernel can read, and the number of its type."""
    name = x.dtype.type.__name__
    if name not in _NATIVE_TYPES or not x.dtype.isnative:
        with np.errstate(over="ignore", invalid="ignore"):
            x, name = x.astype(np.float32, order="C"), "float32"
    return _packed(x).view(f"u{x.itemsize}"), _NATIVE_TYPES.index(name)


def _packed(array: Array) -> Array:
    """The kernel takes any strides between rows and matrices, but none inside a row."""
    return array if array.strides[2] == array.itemsize else array.copy()
