import numpy as np
import pytest

import warpcli
from warpcli.errors import WarpError
from warpcli.fields import generators
from warpcli.fields.compose import compose
from warpcli.fields.field import field_from_array


def test_one_warp_does_what_two_would_in_their_order():
    y, x = np.mgrid[:30, :40].astype(float)
    image = 3 * x + 7 * y  # bilinear sampling is exact on a plane
    first = np.stack([2 + np.sin(y / 5), 1 + np.cos(x / 7)], -1)
    second = np.random.default_rng(0).uniform(-0.7, 0.7, (3, 9, 11, 2))
    twice = warpcli.warp(warpcli.warp(image, flow=first), grid=second)
    both = compose(field_from_array("flow", first), field_from_array("grid", second), (30, 40))
    np.testing.assert_allclose(warpcli.warp(image, map=both.array), twice, atol=1e-9)


def test_an_unknown_pixel_does_not_spread_under_a_zero_flow():
    first = np.random.default_rng(0).random((5, 6, 2))
    first[2, 3] = first[3, 4] = np.nan
    zero = field_from_array("flow", np.zeros((5, 6, 2)))
    np.testing.assert_array_equal(
        compose(field_from_array("map", first), zero, None).array[0], first
    )


def test_the_first_field_reaches_to_its_outer_edges_and_no_farther():
    first = generators.generate(lambda x, y: (10 + 2 * x, y), (1, 4), (1, 20))
    second = field_from_array("map", [[[x, 0] for x in (-0.6, -0.5, 3.25, 3.6, np.inf)]])
    result = compose(first, second, (1, 20)).array[0, 0, :, 0]
    np.testing.assert_array_equal(result, [np.nan, 9, 16.5, np.nan, np.nan])


def test_a_seam_is_crossed_the_short_way():
    first = generators.generate(lambda x, y: ((x + 95) % 100, y), (10, 10), (10, 100))
    second = field_from_array("map", [[[4.5, 3]]])
    assert compose(first, second, (10, 100)).array.tolist() == [[[[99.5, 3]]]]


def test_batches_and_sizes_must_fit():
    two, three = (field_from_array("flow", np.zeros((n, 4, 5, 2))) for n in (2, 3))
    with pytest.raises(WarpError, match="batch of 2"):
        compose(two, three, None)
    with pytest.raises(WarpError, match="made for an input of 9x8"):
        compose(two, generators.generate(lambda x, y: (x, y), (4, 5), (8, 9)), None)
