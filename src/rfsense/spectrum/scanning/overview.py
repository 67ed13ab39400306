"""A spectrogram of bounded size, however long the recording grows."""

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.noise.spectrogram import BINS

#: The most columns of the overview.
COLUMNS = 2048


class Thumbnail:
    """Averages spectra into columns, and merges pairs of columns whenever they run out."""

    def __init__(self) -> None:
        self._sums = np.zeros((COLUMNS, BINS))
        self._counts = np.zeros(COLUMNS)
        self._column_samples = 1

    def add(self, spectra: Array, unit: float, start: int, hop: int) -> None:
        """Take `(spectra, BINS)`, in steps of `unit`, that lie `hop` samples apart from sample `start` on."""
        if not len(spectra):
            return
        while self._column_samples < hop or start + len(spectra) * hop > COLUMNS * self._column_samples:
            self._column_samples *= 2
            for array in (self._sums, self._counts) if self._counts.any() else ():
                array[: COLUMNS // 2] = array[::2] + array[1::2]
                array[COLUMNS // 2 :] = 0
        columns = (start + hop * np.arange(len(spectra))) // self._column_samples
        _add(spectra, columns, unit, self._sums, self._counts)

    def power(self) -> Array:
        """The mean power of each `(column, bin)`."""
        used = self._counts > 0
        return np.asarray(self._sums[used] * (1 / BINS / self._counts[used, None]))


@kernel
def _add(spectra: Array, columns: Array, unit: float, sums: Array, counts: Array) -> None:
    for index, column in enumerate(columns):
        counts[column] += 1
        for b in range(sums.shape[1]):
            sums[column, b] += unit * spectra[index, b]
