"""A spectrogram of bounded size, however long the recording grows."""

import numpy as np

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
        step = self._column_samples // hop  # spectra so far apart share no column
        for phase in range(min(step, len(spectra))):
            part = slice(columns[phase], columns[phase] + len(spectra[phase::step]))
            self._sums[part] += np.multiply(spectra[phase::step], unit, dtype=float)
            self._counts[part] += 1

    def power(self) -> Array:
        """The mean power of each `(column, bin)`."""
        used = self._counts > 0
        return np.asarray(self._sums[used] * (1 / BINS / self._counts[used, None]))
