import numpy as np
import pytest

from rfsense.emitters import HardwareFeatures
from rfsense.signals import complex_noise, gmsk, ofdm

OFFSETS = np.repeat([0.0021, 0.0025, -0.0113], 8)


def receive(rng, sent, offsets=OFFSETS, snr_db=20):
    """Each burst on its own carrier, phase, delay and echo."""
    turned = sent * np.exp(
        2j * np.pi * (np.outer(offsets, range(sent.shape[1])) + rng.random((len(sent), 1)))
    )
    rows = [np.roll(np.pad(row, 10), rng.integers(-9, 9)) for row in turned]
    rows = np.array([np.convolve(row, [1, *complex_noise(rng, 2, 0.05)], "same") for row in rows])
    return rows + complex_noise(rng, rows.shape, 10 ** (-snr_db / 10))


def measure(records, **fit):
    extractor = HardwareFeatures().fit(records, **fit)
    return extractor, dict(
        zip(extractor.get_feature_names_out(), extractor.transform(records).T, strict=True)
    )


def chirps(shifts, oversampling=1):
    n = np.arange(128 * oversampling) / oversampling
    chirp = np.exp(1j * np.pi * (n * n / 128 - n))
    return np.array([np.concatenate([np.roll(chirp, oversampling * s) for s in row]) for row in shifts])


def packets(rng, header, count=24):
    return np.column_stack([np.tile(header, (count, 1)), rng.integers(128, size=(count, 5))])


@pytest.mark.parametrize("oversampling", [1, 6])
@pytest.mark.slow
def test_the_part_that_repeats_is_learnt_and_gives_the_carrier(rng, oversampling):
    sent = chirps(packets(rng, [3, 77, 40, 101]), oversampling)
    extractor, found = measure(receive(rng, sent, OFFSETS / oversampling) + 0.1)
    (preamble,) = extractor.preambles_
    assert preamble.template.used.sum() * preamble.decimation == pytest.approx(512 * oversampling, rel=0.06)
    assert np.ptp(found["template1_carrier_offset"] * oversampling - OFFSETS) < 4e-5
    assert np.isnan(found["carrier_offset"]).all()


@pytest.mark.slow
def test_differences_in_image_and_leakage_are_measured(rng):
    ideal = np.tile(ofdm(rng, (1500,)), (24, 1))
    image, leakage = np.repeat([[0, 0.04j, 0], [0, 0, -0.03]], 8, axis=1)[..., None]
    found = measure(receive(rng, ideal + image * ideal.conj() + leakage))[1]
    for flaw, sizes in (("image", [0, 0.04, 0]), ("leakage", [0, 0, 0.03])):
        means = (found[f"template1_{flaw}_real"] + 1j * found[f"template1_{flaw}_imag"]).reshape(3, 8).mean(1)
        assert abs(means - means[0]) == pytest.approx(sizes, abs=0.006)


@pytest.mark.slow
def test_two_headers_share_one_scale_of_carrier_offsets(rng):
    first, second = chirps(packets(rng, [3, 77, 40, 101])), chirps(packets(rng, [90, 11, 65, 20]))
    sent = np.where(np.arange(24)[:, None] % 8 < np.repeat([7, 5, 1], 8)[:, None], first, second)
    extractor, found = measure(receive(rng, sent), groups=np.arange(24) // 8)
    assert len(extractor.preambles_) == 2
    assert np.ptp(found["template1_carrier_offset"] - OFFSETS) < 5e-5


def test_a_preamble_of_sixteen_slow_symbols_is_enough(rng):
    bits = rng.choice([-1, 1], (24, 60))
    bits[:, :16] = bits[0, :16]
    found = measure(receive(rng, np.exp(0.2j * np.cumsum(bits.repeat(8, axis=1), axis=1)), snr_db=25))[1]
    assert np.std(found["template1_carrier_offset"] - OFFSETS) < 1e-4


@pytest.mark.slow
def test_a_run_of_equal_chirps_gives_the_carrier_within_one_bin(rng):
    found = measure(receive(rng, chirps(packets(rng, [0] * 8))))[1]
    turns = np.exp(2j * np.pi * (found["template1_carrier_fraction"] - 128 * OFFSETS))
    assert abs(turns.mean()) > 0.999


@pytest.mark.parametrize(
    "modulate",
    [
        lambda rng: ofdm(rng, (24, 2000)),
        lambda rng: gmsk(rng, (24, 4000), 8, 2, 1),
        lambda rng: chirps(rng.integers(128, size=(24, 12))),
        lambda rng: rng.integers(2, size=(24, 100)).repeat(30, axis=1),
        lambda rng: np.ones((24, 1000)),
    ],
    ids=["ofdm", "fsk", "chirps", "ook", "carrier"],
)
@pytest.mark.slow
def test_random_data_and_a_bare_carrier_give_no_template(rng, modulate):
    assert HardwareFeatures().fit(receive(rng, modulate(rng))).preambles_ == []


def test_a_steady_signal_that_fills_the_band_has_its_own_kurtosis_and_width(rng):
    found = measure(chirps(rng.integers(128, size=(4, 8))) + 0.12 + complex_noise(rng, (4, 1024), 0.01))[1]
    assert np.all((found["kurtosis"] >= 1) & (found["kurtosis"] < 1.1))
    assert found["bandwidth"] == pytest.approx(np.log(12**-0.5), abs=0.1)


@pytest.mark.parametrize(("size", "data_symbols"), [(96, 0), (96, 3), (64, 1), (80, 8)])
@pytest.mark.slow
def test_short_wifi_packets_get_their_numerology(rng, size, data_symbols):
    def field(subcarriers, start, stop):
        values = rng.choice([1, -1], len(subcarriers)) / len(subcarriers) ** 0.5
        return np.exp(2j * np.pi * np.outer(np.arange(start, stop), subcarriers) / size) @ values

    used = np.r_[-26:0, 1:27]
    training = np.r_[field(used[used % 4 == 0], 0, 5 * size // 2), field(used, -size // 2, 2 * size)]
    sent = [
        np.hstack([training, *(field(used, -size // 4, size) for _ in range(data_symbols))]) for _ in OFFSETS
    ]
    assert HardwareFeatures().fit(receive(rng, np.array(sent))).waveforms_ == [f"ofdm:{size}:{size // 4}"]
