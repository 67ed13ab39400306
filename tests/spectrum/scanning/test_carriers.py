"""What is listed as a carrier, and what is not."""

import numpy as np
import pytest
from scipy import signal

from rfsense import spectrum
from rfsense.signals import complex_noise
from rfsense.spectrum.simulation import FLAWS

RATE = 250e3


def turn(hertz, count):
    return np.exp(2j * np.pi * hertz / RATE * np.arange(count))


@pytest.mark.parametrize("snr_db", [-4, -2])
def test_a_steady_band_under_the_noise_is_a_carrier(rng, snr_db):
    band = signal.resample_poly(complex_noise(rng, 30_000), 25, 1) * turn(60e3, 750_000)
    result = spectrum.scan(complex_noise(rng, 750_000) + 10 ** (snr_db / 20) / 5 * band, RATE)
    (carrier,) = result.carriers
    assert (carrier.low_hz, carrier.high_hz) == pytest.approx((55.5e3, 64.5e3), abs=1.5e3)
    assert (carrier.snr_db, carrier.start_s, carrier.end_s) == pytest.approx((snr_db, 0, 3), abs=1.2)
    assert not result.detections


@pytest.mark.parametrize(("seed", "duration_s"), [(4, 0.01), (6, 0.3), (10, 0.3), (38, 0.3)])
def test_neither_chance_nor_a_moving_gain_makes_a_faint_band(seed, duration_s):
    flaws = FLAWS if duration_s > 0.1 else ()
    scene = spectrum.simulate(
        duration_s=duration_s, sample_rate=1e6, bursts=3 * bool(flaws), flaws=flaws, seed=seed
    )
    assert not [c for c in spectrum.scan(scene.samples, 1e6).carriers if c.high_hz - c.low_hz > 1e4]


@pytest.mark.parametrize("start", [230_000, 285_000])
def test_the_sidebands_of_a_long_call_are_no_carriers(rng, start):
    samples = complex_noise(rng, 1_000_000)
    samples[start : start + 500_000] += (2 + turn(1e3, 500_000).imag) * turn(20e3, 500_000)
    result = spectrum.scan(samples, RATE)
    assert [(e.start_s, e.end_s) for e in result.detections] == [
        pytest.approx((start / RATE, start / RATE + 2), abs=0.01)
    ]
    assert not result.carriers


def test_a_carrier_that_outlasts_a_call_beside_it_stays_a_carrier(rng):
    samples = complex_noise(rng, 1_000_000) + 0.3 * turn(21.5e3, 1_000_000)
    samples[285_000:785_000] += (2 + turn(1e3, 500_000).imag) * turn(20e3, 500_000)
    (carrier,) = spectrum.scan(samples, RATE).carriers
    assert (carrier.low_hz, carrier.start_s, carrier.end_s) == pytest.approx((21.5e3, 0, 4), rel=0.01)


@pytest.mark.parametrize(("count", "size", "has_times"), [(1_000_000, 0.1, False), (524_288, 0.03, True)])
def test_a_carrier_that_was_heard_for_part_of_the_time_is_shown_with_its_times(rng, count, size, has_times):
    samples = complex_noise(rng, 1_000_000)
    samples[:count] += size * turn(60e3, count)
    table = spectrum.scan(samples, RATE).display_tables(10)[1]
    assert ("start s" in table.header, "throughout" in table.caption) == (has_times, not has_times)


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("hertz", [-4, 10, 40])
def test_a_long_tone_beside_the_tuning_is_no_dc_offset(rng, hertz, jobs):
    samples = complex_noise(rng, 1_000_000) + (0.3 - 0.2j)
    samples[285_000:785_000] += 0.65 * turn(hertz, 500_000)
    result = spectrum.scan(samples, RATE, jobs=jobs)
    assert [(e.start_s, e.end_s) for e in result.detections] == [pytest.approx((1.14, 3.14), abs=0.02)]
    assert len(result.carriers) == 1


@pytest.mark.parametrize("at", [280_000, 500_000, 560_000])
def test_a_step_of_the_dc_offset_is_no_transmission(rng, at):
    samples = complex_noise(rng, 1_000_000) + np.where(np.arange(1_000_000) < at, 1.2j, 0.5j)
    result = spectrum.scan(samples, RATE)
    assert (len(result.detections), len(result.carriers)) == (0, 1)


@pytest.mark.parametrize("start", [0, 300_000, 510_000, 970_000])
def test_a_burst_at_the_tuning_is_a_transmission_wherever_it_lies(rng, start):
    samples = complex_noise(rng, 1_000_000) + 0.5j
    samples[start : start + 30_000] += 0.7
    found = [(RATE * e.start_s, RATE * e.end_s) for e in spectrum.scan(samples, RATE).detections]
    assert found == [pytest.approx((start, start + 30_000), abs=1000)]


@pytest.mark.parametrize("dc", [0, 0.7j])
def test_a_strong_long_burst_at_exactly_the_tuning_is_a_transmission(rng, dc):
    samples = complex_noise(rng, 1_000_000) + dc
    samples[285_000:785_000] += 6
    found = [(e.start_s, e.end_s) for e in spectrum.scan(samples, RATE).detections]
    assert found == [pytest.approx((1.14, 3.14), abs=0.01)]


@pytest.mark.parametrize("at", [20_000, 400_000])
def test_a_dc_offset_that_rises_with_the_gain_does_not_become_a_lasting_signal(rng, at):
    samples = complex_noise(rng, 1_000_000) + 5
    samples[at:] *= 10
    assert not [e for e in spectrum.scan(samples, RATE).detections if e.end_s > at / RATE + 0.6]


@pytest.mark.parametrize(("cycles", "db"), [(6, 0.75), (10, 1), (20, 0.75)])
def test_a_passband_s_ripple_is_no_row_of_carriers(rng, cycles, db):
    ripple = 10 ** (db / 20 * np.sin(2 * np.pi * cycles * np.fft.fftfreq(1 << 19)))
    assert not spectrum.scan(np.fft.ifft(np.fft.fft(complex_noise(rng, 1 << 19)) * ripple), RATE).carriers


def test_the_sidelobes_of_a_signal_in_the_last_window_were_not_on_throughout(rng):
    samples = complex_noise(rng, 1_000_000)
    samples[600_000:] += 2 * rng.choice([-1, 1], 40_000).repeat(12)[:400_000] * turn(40e3, 400_000)
    assert not [c for c in spectrum.scan(samples, RATE).carriers if c.start_s == 0]
