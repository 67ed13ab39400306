"""Whether a weak piece beside a strong one is lit by it."""

import numpy as np
import pytest
from scipy import signal

from rfsense.noise.spectrogram import BINS, NoiseModel
from rfsense.signals import complex_noise
from rfsense.spectrum.scanning.dependence import note_dependence
from rfsense.spectrum.scanning.pieces import flat_piece
from rfsense.spectrum.scanning.settings import Settings
from rfsense.spectrum.scanning.spectrograms import Spectrograms, Workspace


@pytest.mark.parametrize(("on", "is_lit"), [((40_000, 60_000), True), ((42_200, 57_800), False)])
def test_a_sidelobe_whose_fit_ends_early_is_told_from_a_neighbour_that_does(rng, on, is_lit):
    samples = complex_noise(rng, 102_400, dtype=np.complex64)
    for (start, stop), centre, power in ((40_000, 60_000), 0.1, 30), (on, 0.116, 0.3):
        band = signal.resample_poly(complex_noise(rng, (stop - start) // 100), 100, 1)
        samples[start:stop] += power**0.5 * band * np.exp(2j * np.pi * centre * np.arange(stop - start))
    window, ones = (
        Spectrograms(samples.view("f4").reshape(1, -1, 2), len(samples), Workspace()),
        np.ones(BINS),
    )
    noise = NoiseModel(ones, 0 * ones, 0 * ones, ones, np.ones(100))
    window.expect(noise, np.zeros(1, bool), Settings(1e6, 1e-6))
    strong, weak = (
        flat_piece(40_000, 60_000, 0.095, 0.105, 30, 1),
        flat_piece(42_200, 57_800, 0.111, 0.121, 0.3, 1),
    )
    note_dependence([strong, weak], window)
    assert (strong in weak.dependents) == is_lit
