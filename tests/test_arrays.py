import numpy as np
import pytest

from warpcli.arrays import cast, is_float, named_dtype


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (np.array([0.5, 1.5, -3, 300, np.nan, np.inf], "f4"), "u1", [0, 2, 0, 255, 0, 255]),
        (np.array([3e9, -3e9], "f4"), "i4", [2**31 - 1, -(2**31)]),
        (np.array([1e30, -1e30]), "i8", [2**63 - 1, -(2**63)]),
        (np.array([-5, 70000], "i4"), "u2", [0, 65535]),
        (np.array([200], "u1"), "i1", [127]),
        (np.array([0.5, 0.6, 7]), "?", [False, True, True]),
    ],
)
def test_cast_rounds_and_saturates(values, dtype, expected):
    assert cast(values, dtype).tolist() == expected


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_floats_of_ml_dtypes_are_floats(name):
    assert is_float(named_dtype(name))
