"""Array types, and storage that keeps memory flat however long a video is."""

import os
import tempfile
import threading
import weakref
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Image = NDArray[np.uint8]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the frame."""
Span = tuple[float, float]
"""Start and end, in seconds."""

_IN_MEMORY_BYTES = 160 * 2**20
_PLOTTED_POINTS = 100


def for_plot(series: Array) -> slice:
    """Evenly spaced points of a series, few enough for the tree to keep."""
    return slice(None, None, len(series) // _PLOTTED_POINTS + 1)


class Spool:
    """A growing list of read-only arrays of one shape, which moves to a temporary file when it gets large."""

    def __init__(self) -> None:
        self._kept: list[Array] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._length = 0
        self._first: Array = np.empty(0)

    def append(self, array: Array) -> None:
        with self._lock:
            if not self._length:
                self._first = array
            own = np.array(array, self._first.dtype, order="C").reshape(self._first.shape)
            own.flags.writeable = False
            self._kept.append(own)
            self._length += 1
            if self._length * own.nbytes > _IN_MEMORY_BYTES:
                self._spill()

    def _spill(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(0, os.SEEK_END)
        self._file.writelines(array.data for array in self._kept)
        self._kept.clear()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int | np.integer[Any]) -> Array:
        with self._lock:
            if self._file is None:
                return self._kept[index]
            self._file.seek(range(self._length)[index] * self._first.nbytes)
            data = self._file.read(self._first.nbytes)
        return np.frombuffer(data, self._first.dtype).reshape(self._first.shape)
