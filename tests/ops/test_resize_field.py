import numpy as np
import pytest

from warpcli.fields.field import field_from_array
from warpcli.ops.resize_field import resize_flow


def resized(values, size, scale_vectors=True):
    return resize_flow(field_from_array("flow", np.float32(values)), size, scale_vectors).array[0]


def test_vectors_scale_with_each_axis():
    result = resized(np.ones((2, 2, 2)), (8, 4))
    assert (result.shape, result.dtype) == ((8, 4, 2), np.float32)
    assert (result == (2, 4)).all()


def test_unknown_vectors_are_left_out_of_the_average():
    assert resized([[[4, 0], [np.nan, np.nan]]], (1, 1)).tolist() == [[[2, 0]]]


def test_a_flow_stored_at_twice_the_frame_size_keeps_its_vectors():
    flow = np.random.default_rng(0).random((3, 5, 2), np.float32)
    np.testing.assert_array_equal(resized(flow.repeat(2, 0).repeat(2, 1), (3, 5), False), flow)


def test_a_hole_keeps_its_share_of_the_picture():
    flow = np.ones((4, 4, 2))
    flow[:2, 2:] = np.nan
    for side in (2, 8, 12):
        result = resized(flow, (side, side), False)
        hole = np.zeros((side, side), bool)
        hole[: side // 2, side // 2 :] = True
        np.testing.assert_array_equal(np.isnan(result[..., 0]), hole)
        assert (result[~hole] == 1).all()


@pytest.mark.parametrize("size", [(7, 11), (90, 131), (300, 200)])
def test_it_agrees_with_opencv(size):
    cv2 = pytest.importorskip("cv2")
    flow = np.random.default_rng(0).random((20, 30, 2), np.float32)
    method = cv2.INTER_AREA if size[0] < 20 else cv2.INTER_LINEAR
    expected = cv2.resize(flow, size[::-1], interpolation=method)
    np.testing.assert_allclose(resized(flow, size, False), expected, atol=1e-5)
