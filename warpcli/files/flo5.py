"""Spring's `.flo5`: HDF5 with one dataset, `flow`, in which NaN is unknown."""

from typing import BinaryIO

import numpy as np

from warpcli.arrays import Array
from warpcli.errors import WarpError, import_extra
from warpcli.files.raster import Meta, Raster, WriteOptions
from warpcli.limits import MAX_EXPANSION, check_pixels

_PURPOSE = "a .flo5 file"


class Reader(Raster):
    def _open(self) -> None:
        h5py = import_extra("h5py", "flo5", _PURPOSE)
        self.file = h5py.File(self.source.stream(), "r")
        # Links and external storage would have the library open other files.
        names = [n for n in self.file if isinstance(self.file.get(n, getlink=True), h5py.HardLink)]
        spring = self.source.member is None and "flow" in names
        self.dataset = dataset = self.file["flow" if spring else self._choose_member(names)]
        plain = isinstance(dataset, h5py.Dataset) and not (dataset.external or dataset.is_virtual)
        if not plain or dataset.shape is None or dataset.dtype.kind not in "iuf":
            raise WarpError(
                f"{self.name}: {dataset.name} is not an array of numbers. Name another."
            )
        self.shape, self.dtype = dataset.shape, np.dtype(dataset.dtype).newbyteorder("=")
        self.source.require(self.nbytes // MAX_EXPANSION)
        chunk = int(np.prod(dataset.chunks or 0, dtype=float)) * self.dtype.itemsize
        check_pixels(self.name, 0, chunk, self.max_pixels)

    def _decode(self, threads: int) -> Array:
        return np.asarray(self.dataset[()], self.dtype)

    def close(self) -> None:
        self.file.close()
        super().close()


def write(file: BinaryIO, array: Array, meta: Meta, options: WriteOptions) -> None:
    with import_extra("h5py", "flo5", _PURPOSE).File(file, "w") as archive:
        archive.create_dataset("flow", data=array[0], compression="gzip", track_times=False)
