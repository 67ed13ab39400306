import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from rfsense.recordings import as_recording
from rfsense.signals import complex_noise
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.surveying.description import describe_event

RATE, COUNT = 48e3, 48_000
TIME = np.arange(COUNT) / RATE


def name_of(clean, width_hz, rng, noise=0.01, is_carrier=True):
    """The modulation of a signal of about unit power at 6 kHz, to which a scan has given this width."""
    samples = clean * np.exp(0.25j * np.pi * np.arange(len(clean))) + complex_noise(rng, len(clean), noise)
    snr_db = 10 * np.log10(RATE / width_hz / noise)
    band = 6e3 - width_hz / 2, 6e3 + width_hz / 2
    event = Event(0, len(clean) / RATE, *band, snr_db, None, None, None, None, False)
    return describe_event(as_recording(samples, RATE), 0, event, is_carrier).keying.modulation


def audio(rng):
    sound = gaussian_filter1d(rng.normal(size=COUNT), 3)
    return sound / sound.std()


@pytest.mark.parametrize("depth", [0.15, 0.3])
def test_am_is_no_tone_although_its_carrier_holds_nearly_all_the_power(rng, depth):
    assert name_of(1 + depth * audio(rng), 3, rng) is None
    assert name_of(1 + depth * np.cos(2e3 * np.pi * TIME), 3, rng) is None
    assert name_of(np.exp(1j * depth * audio(rng)), 3, rng) is None


def test_am_that_opens_with_a_pause_is_no_tone(rng):
    assert name_of(1 + 0.3 * audio(rng) * (TIME > 0.6), 3, rng) is None


def test_a_tone_stays_one_while_it_fades_and_beside_neighbours(rng):
    neighbours = np.exp(-3e3j * np.pi * TIME) + audio(rng) * np.exp(1.6e4j * np.pi * TIME)
    assert name_of(1 + 0.2 * np.sin(3 * TIME) + neighbours, 3, rng) == "tone"


def test_a_short_burst_is_a_tone_only_if_pulses_would_have_shown(rng):
    pulses = 2.0 * rng.integers(2, size=300)
    names = [name_of(x, 320, rng, noise, False) for x in (np.ones(300), pulses) for noise in (0.05, 3)]
    assert names == ["tone", None, None, None]


@pytest.mark.parametrize(("symbols", "expected"), [(79, "fsk"), (6, None)])
def test_slow_narrow_fsk_is_no_drifting_tone(rng, symbols, expected):
    tones = np.repeat(6.25 * (np.resize([3, 1, 4, 0, 6, 5, 2, 7, 2, 2, 5], symbols) - 3.5), 7680)
    assert name_of(np.exp(2j * np.pi * np.cumsum(tones) / RATE), 45, rng, is_carrier=False) == expected
