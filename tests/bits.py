import numpy as np


def assert_same_bits(actual, expected, *, any_nan=False):
    """Equal in type, shape and every bit, the sign of zero included."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.dtype.itemsize}"
    differs = actual.view(unsigned) != expected.view(unsigned)
    if any_nan:
        differs &= ~(np.isnan(actual) & np.isnan(expected))
    if differs.any():
        first = tuple(np.argwhere(differs)[0].tolist())
        raise AssertionError(
            f"{differs.sum()} of {differs.size} differ; "
            f"at {first}: {actual[first]!r} is not {expected[first]!r}"
        )
