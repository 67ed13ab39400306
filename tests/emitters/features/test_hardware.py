import numpy as np
import pytest

from rfsense.core.errors import InputError
from rfsense.emitters import HardwareFeatures
from rfsense.signals import complex_noise, gmsk, ofdm
from rfsense.signals.waveforms import qam

CARRIER, LEAKAGE, IMAGE = 0.0013, 0.04 * np.exp(0.5j), 0.03 * np.exp(2j)


def send(rng, ideal, carrier=CARRIER, compression=0, snr_db=20):
    """A transmitter and a channel written apart from the simulator's."""
    mixed = ideal + IMAGE * ideal.conj() + LEAKAGE
    phase = 2 * np.pi * (carrier * np.arange(ideal.shape[1]) + rng.random((len(ideal), 1)))
    sent = mixed * (1 + compression * abs(mixed) ** 2) * np.exp(1j * phase)
    return sent + 0.2j * np.roll(sent, 1, axis=1) + complex_noise(rng, sent.shape, 10 ** (-snr_db / 10))


def measure(records, **settings):
    extractor = HardwareFeatures(**settings).fit(records)
    medians = np.median(extractor.transform(records), axis=0)
    return extractor.waveforms_, dict(zip(extractor.get_feature_names_out(), medians, strict=True))


def shaped(rng, shape, symbols=qam):
    pulses = np.zeros(shape, complex)
    pulses[:, ::4] = symbols(rng, (shape[0], shape[1] // 4))
    response = np.cos(np.pi / 2 * np.clip((abs(np.fft.fftfreq(shape[1])) * 4 - 0.325) / 0.35, 0, 1))
    signal = np.fft.ifft(np.fft.fft(pulses) * response)
    return signal / signal.std()


@pytest.mark.parametrize(
    ("size", "prefix", "used", "order", "carrier"),
    [(64, 16, 52, 4, CARRIER), (256, 18, 200, 16, CARRIER), (64, 8, 48, 4, 0.0371)],
)
def test_ofdm_flaws_are_found_blindly(rng, size, prefix, used, order, carrier):
    records = send(rng, ofdm(rng, (8, 8000), size, prefix, used, order), carrier, compression=-0.03)
    waveforms, found = measure(records)
    assert waveforms == [f"ofdm:{size}:{prefix}"]
    assert found["carrier_offset"] == pytest.approx(carrier, abs=3e-6)
    assert found["leakage"] == pytest.approx(abs(LEAKAGE) * (used / size) ** 0.5, rel=0.15)
    assert found["image"] == pytest.approx(abs(IMAGE), rel=0.25)
    assert found["image_to_leakage_angle"] == pytest.approx((2 - 2 * 0.5) / (2 * np.pi), abs=0.04)
    assert found["compression"] == pytest.approx(-0.03, abs=0.01)


@pytest.mark.parametrize(
    ("modulate", "image_tolerance"),
    [
        (gmsk, 0.25),
        (lambda rng, shape: gmsk(rng, shape, 8, 0.5, 0.32), 0.25),
        (lambda rng, shape: gmsk(rng, shape, 8, 2, 1), 0.6),  # at a whole index, the image is partly an echo
        (shaped, 0.25),
    ],
    ids=["gmsk", "gfsk", "fsk", "qpsk"],
)
def test_single_carrier_flaws_are_found_blindly(rng, modulate, image_tolerance):
    waveforms, found = measure(send(rng, modulate(rng, (8, 8000))))
    assert waveforms == ["single-carrier"]
    assert found["carrier_offset"] == pytest.approx(CARRIER, abs=2e-5)
    assert found["leakage"] == pytest.approx(abs(LEAKAGE), rel=0.25)
    assert found["image"] == pytest.approx(abs(IMAGE), rel=image_tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    "modulate",
    [
        shaped,
        lambda rng, shape: rng.integers(2, size=(shape[0], shape[1] // 50)).repeat(50, axis=1) + 0j,
    ],
    ids=["qpsk", "ook"],
)
def test_echoes_do_not_pass_a_sideband_off_as_the_carrier(rng, modulate):
    echoes = complex_noise(rng, (60, 4)) * [1, 0.5, 0.3, 0.15] + [1, 0, 0, 0]
    sent = modulate(rng, (60, 3000)) * np.exp(2j * np.pi * CARRIER * np.arange(3000))
    records = np.array([np.convolve(row, taps, "same") for row, taps in zip(sent, echoes, strict=True)])
    records = records / records.std(axis=1, keepdims=True) + complex_noise(rng, records.shape, 0.01)
    extractor = HardwareFeatures("single-carrier").fit(records)
    found = extractor.transform(records)[:, list(extractor.get_feature_names_out()).index("carrier_offset")]
    assert np.count_nonzero(abs(found - CARRIER) > 3e-4) <= 5


def test_eight_phases_show_their_carrier(rng):
    symbols = shaped(rng, (4, 8000), lambda rng, shape: np.exp(0.25j * np.pi * rng.integers(8, size=shape)))
    assert measure(send(rng, symbols))[1]["carrier_offset"] == pytest.approx(CARRIER, abs=3e-6)


def test_on_off_keying_shows_its_carrier_clock_and_edges(rng):
    def keyed(edge):
        bits = np.repeat(rng.integers(2, size=(4, 200)), 50, axis=1)
        envelope = np.array([np.convolve(row, np.ones(edge) / edge, "same") for row in bits])
        return measure(envelope * np.exp(0.2j * np.arange(10000)) + complex_noise(rng, bits.shape, 1e-3))[1]

    sharp, slow = keyed(3), keyed(12)
    assert sharp["carrier_offset"] == pytest.approx(0.2 / (2 * np.pi), abs=1e-5)
    assert np.exp(slow["symbol_rate"]) == pytest.approx(1 / 50, rel=1e-3)
    assert slow["edge_time"] > sharp["edge_time"] + 0.5


def test_real_passband_samples_show_the_same_flaws(rng):
    found = measure(send(rng, ofdm(rng, (6, 16000), 256, 64, 52), carrier=0.2013).real)[1]
    assert found["carrier_offset"] == pytest.approx(0.2013, abs=3e-6)
    assert found["image"] == pytest.approx(abs(IMAGE), rel=0.25)


def test_mixed_waveforms_are_each_measured_as_what_they_are(rng):
    records = send(
        rng, np.vstack([ofdm(rng, (8, 5000)), ofdm(rng, (8, 5000), 64, 16, 52), gmsk(rng, (8, 5000))])
    )
    extractor = HardwareFeatures().fit(records)
    assert sorted(extractor.waveforms_) == ["ofdm:128:16", "ofdm:64:16", "single-carrier"]
    assert extractor.transform(records)[:, 0].tolist() == [7] * 8 + [6] * 8 + [0] * 8


def test_a_known_preamble_gives_the_flaws_themselves(rng):
    preamble, ideal = ofdm(rng, (1500,)), ofdm(rng, (5, 3000))
    ideal[:, 700:2200] = preamble
    found = measure(send(rng, ideal), waveform="ofdm:128:16", reference=preamble)[1]
    assert found["known_carrier_offset"] == pytest.approx(CARRIER, abs=3e-6)
    for flaw, truth in (("image", IMAGE), ("leakage", LEAKAGE)):
        assert complex(found[f"known_{flaw}_real"], found[f"known_{flaw}_imag"]) == pytest.approx(
            truth, abs=0.006
        )
    assert np.isnan(measure(send(rng, ofdm(rng, (3, 3000))), reference=preamble)[1]["known_image_real"])


def test_odd_records_give_no_warning_and_no_infinity(rng):
    odd = [
        np.zeros(500),
        np.ones(500),
        np.ones(500) * 1j,
        np.eye(1, 700)[0] + 0j,
        rng.normal(size=33),
        np.ones(5),
    ]
    odd += [complex_noise(rng, length) for length in (32, 100, 433, 4099)]
    for waveform in (None, "ofdm:64:16", "ofdm:16:16"):
        with np.errstate(all="raise", under="ignore"):
            assert not np.isinf(HardwareFeatures(waveform).fit_transform(odd)).any()


def test_a_misspelt_waveform_is_refused():
    with pytest.raises(InputError, match="ofdm:FFT:PREFIX"):
        HardwareFeatures("ofdm:64").fit(np.ones((2, 100)))
