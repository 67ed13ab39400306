"""Rain, and echoes that look like it, in FMCW frames."""

import numpy as np
import pytest

from rfsense import InputError, radar
from rfsense.signals.noise import complex_noise

CHIRP, ANTENNA, SAMPLE = np.ogrid[:64, :4, :128]


def detect(frames, **options):
    return radar.detect(frames, "frame,chirp,antenna,sample", radar=radar.Radar(fmcw=True), **options)


def rain(rng, frames, dopplers, spread):
    """14 dB over the noise, with one of the `dopplers` in each range cell."""
    clutter = radar.Clutter(kind="gaussian", cnr_db=80, doppler=0, spread=spread)
    cells = radar.simulate(frames * 4 * 128, 64, clutter=clutter, seed=rng).samples.reshape(
        frames, 4, 128, 64
    )
    cells = cells.transpose(0, 3, 1, 2) * np.exp(2j * np.pi * dopplers * CHIRP) / 2e3
    return np.fft.ifft(cells, norm="ortho") + complex_noise(rng, cells.shape)


@pytest.mark.parametrize(
    ("dopplers", "spread"),
    [(0.1, 0.04), (0, 0.04), (np.linspace(-0.3, 0.3, 128), 0.015)],
    ids=["slow", "still", "shear"],
)
def test_rain_that_reaches_zero_doppler_or_changes_with_range_holds_the_rate(rng, dopplers, spread):
    result = detect(rain(rng, 8, dopplers, spread), pfa=1e-3)
    assert 0.3 < len(result.detections) / result.expected_false_alarms < 1.4
    assert sum(target.p_value < 1e-6 for target in result.targets) <= 3


def test_a_wall_is_found_in_rain(rng):
    frames = rain(rng, 2, 0, 0.04) + 10 * np.exp(2j * np.pi * 40 * SAMPLE / 128)
    assert [(target.range, target.doppler) for target in detect(frames, pfa=1e-8).targets] == [(40, 0)] * 2


@pytest.mark.parametrize("amplitude", [1, 10, 100])
def test_an_echo_that_fills_every_doppler_is_a_target(rng, amplitude):
    echo = np.exp(2j * np.pi * (40.2 * SAMPLE / 128 + 0.2 * ANTENNA) + 32j * np.sin(2 * np.pi * CHIRP / 64))
    targets = detect(complex_noise(rng, (1, 64, 4, 128)) + amplitude * echo, pfa=1e-8).targets
    assert {target.range for target in targets} == {40} and len(targets) <= 2


def test_copies_of_an_antenna_are_refused(rng):
    with pytest.raises(InputError, match="repeat each other"):
        detect(complex_noise(rng, (1, 64, 1, 128)).repeat(4, axis=2))
