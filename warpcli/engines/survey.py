"""The first pass over an input that the engines which round values need."""

from typing import NamedTuple

import numpy as np

from warpcli.arrays import Sliceable
from warpcli.engines.window import slabs


class Survey(NamedTuple):
    largest: float
    """The largest finite magnitude, in float32."""
    non_finite: int


@np.errstate(all="ignore")
def survey(source: Sliceable) -> Survey:
    largest, non_finite = 0.0, 0
    for slab in slabs(source):
        sizes = np.abs(slab.astype(np.float32, copy=False))
        finite = np.isfinite(sizes)
        largest = max(largest, float(sizes.max(initial=0, where=finite)))
        non_finite += sizes.size - int(np.count_nonzero(finite))
    return Survey(largest, non_finite)
