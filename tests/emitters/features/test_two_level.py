"""Waveforms of two real symbols show no image, so their leakage and their edges must tell transmitters apart."""

import numpy as np
import pytest
from scipy.signal import lfilter, resample_poly

from rfsense import emitters
from rfsense.signals import complex_noise, gmsk, ofdm

ECHOES = {"clear": [1], "mild": [1, 0.3j, -0.2], "fade": [1, -0.3, 0.2j, -0.3]}


def keyed(rng, rows=6, off=0, rise=1.0, fall=1.0, stretch=0, turn=0.0):
    """Manchester chips of 40 samples. The amplitude charges and drains, and the phase follows it by `turn`."""
    bits = rng.integers(2, size=(rows, 40))
    bits[:, :12] = [1, 0, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1]
    wanted = np.stack([bits, 1 - bits], axis=-1).reshape(rows, -1).repeat(40, axis=1)
    wanted = np.maximum(wanted, np.roll(wanted, stretch, axis=1))
    level = np.zeros(wanted.shape)
    for n in range(1, level.shape[1]):
        step = wanted[:, n] - level[:, n - 1]
        level[:, n] = level[:, n - 1] + step / np.where(step > 0, rise, fall)
    return off + (1 - off) * level * np.exp(1j * turn * (1 - level))


def bpsk(rng, rows=6, leakage=0):
    return resample_poly(rng.choice([-1.0, 1.0], (rows, 600)), 4, 1, axis=1) + leakage


def barker(rng, rows=6, leakage=0):
    bits = rng.choice([-1.0, 1.0], (rows, 48))
    bits[:, :12] = [1, -1, -1, 1, 1, 1, -1, 1, -1, -1, -1, 1]
    return resample_poly(np.kron(bits, [1, -1, 1, 1, -1, 1, 1, 1, -1, -1, -1]), 4, 1, axis=1) + leakage


def receive(rng, sent, echoes=(1,), noise=0.003):
    turning = np.exp(2j * np.pi * (0.013 * np.arange(sent.shape[1]) + rng.random((len(sent), 1))))
    return lfilter(echoes, 1, sent) * turning + complex_noise(rng, sent.shape, noise)


def measure(records):
    extractor = emitters.HardwareFeatures("single-carrier").fit(records[:1])
    medians = np.median(extractor.transform(records), axis=0)
    return dict(zip(extractor.get_feature_names_out(), medians, strict=True))


@pytest.mark.parametrize("echoes", ECHOES.values(), ids=ECHOES)
def test_the_flaws_of_keying_are_the_same_through_any_echoes(rng, echoes):
    found = measure(receive(rng, keyed(rng, off=0.03 - 0.05j, stretch=3), echoes, 5e-4))
    assert found["carrier_offset"] == pytest.approx(0.013, abs=1e-5)
    assert (found["off_level_real"], found["off_level_imag"]) == pytest.approx((0.03, -0.05), abs=0.003)
    assert (found["pulse_stretch"], found["edge_phase"]) == pytest.approx((3, 0), abs=0.1)
    assert found["edge_asymmetry"] == pytest.approx(0, abs=0.1)
    assert np.exp(found["pulse_period"]) == pytest.approx(80, rel=0.002)


def test_a_slow_rise_and_a_phase_that_follows_the_amplitude_show(rng):
    slow_rise, slow_fall = (measure(receive(rng, keyed(rng, **{edge: 3}))) for edge in ("rise", "fall"))
    assert slow_rise["edge_asymmetry"] == pytest.approx(-slow_fall["edge_asymmetry"], rel=0.1)
    assert slow_rise["edge_asymmetry"] > 2
    # Each edge adds the turn times the integral of level × (1 − level), which is 1.2 samples.
    turned = measure(receive(rng, keyed(rng, rise=3, fall=3, turn=0.3)))
    assert turned["edge_phase"] == pytest.approx(2 * 0.3 * 1.2, rel=0.15)


def test_an_oscillator_that_starts_anew_for_each_pulse_still_shows_its_carrier(rng):
    sent = keyed(rng, stretch=3)
    pulse = np.cumsum(np.diff(sent.real, prepend=0) > 0.5, axis=1)
    found = measure(receive(rng, sent * np.exp(2j * np.pi * rng.random(100))[pulse]))
    assert found["pulse_stretch"] == pytest.approx(3, abs=0.2)
    assert found["carrier_offset"] == pytest.approx(0.013, abs=5e-5)


@pytest.mark.parametrize(
    "modulate",
    [
        lambda rng: gmsk(rng, (1, 4000), 40, 2, 8),
        lambda rng: resample_poly(bpsk(rng, 1)[:, :500], 8, 1, axis=1),
        lambda rng: resample_poly(complex_noise(rng, (1, 200)), 20, 1, axis=1),
        lambda rng: ofdm(rng, (1, 4000)) * (np.arange(4000) // 300 % 2),
    ],
    ids=["wide fsk", "slow bpsk", "narrow noise", "packets"],
)
@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_other_signals_are_not_taken_for_keying(rng, modulate, noise):
    assert np.isnan(measure(receive(rng, modulate(rng), noise=noise))["off_level_real"])


@pytest.mark.parametrize("echoes", [ECHOES["clear"], ECHOES["mild"]], ids=["clear", "mild"])
def test_the_leakage_of_bpsk_is_found_under_its_data(rng, echoes):
    found = measure(receive(rng, bpsk(rng, leakage=0.03 * np.exp(2j * np.pi * 0.1)), echoes))
    assert found["leakage"] == pytest.approx(0.03, abs=0.003)
    assert found["leakage_axis"] == pytest.approx(0.2, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "flaws"),
    [
        (keyed, [{"off": off} for off in (0, 0.02, 0.02j, -0.015 - 0.015j, 0.02 + 0.025j)]),
        (
            keyed,
            [
                {"rise": 2, "fall": 2} | own
                for own in ({}, {"rise": 3}, {"fall": 3}, {"stretch": 1}, {"turn": 0.5})
            ],
        ),
        (bpsk, [{"leakage": leakage} for leakage in (0.005, 0.025, 0.02j, 0.03 + 0.03j, 0.02 - 0.02j)]),
        (barker, [{"leakage": leakage} for leakage in (0.005, 0.025, 0.02j, 0.03 + 0.03j, 0.02 - 0.02j)]),
    ],
    ids=["off level", "edges", "bpsk", "spread spectrum"],
)
def test_transmitters_with_equal_carriers_are_told_apart(rng, send, flaws):
    recordings = {
        f"tx{number}": [
            receive(rng, send(rng, 4, **own), [1, *complex_noise(rng, 2, 0.04)]) for _ in range(4)
        ]
        for number, own in enumerate(flaws)
    }
    result = emitters.evaluate(recordings)
    assert result.accuracy >= 0.95
    assert result.known_recordings_misnamed == 0
