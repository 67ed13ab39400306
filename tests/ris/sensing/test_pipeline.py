import tracemalloc

import numpy as np
import pytest
from scipy import signal, stats

from rfsense import InputError, ris
from rfsense.ris import inputs
from rfsense.ris.methods import DETECTORS
from rfsense.ris.paper.laws import GroupLikelihood, group_likelihood
from rfsense.signals.noise import complex_noise
from rfsense.stats.laws.spiked import white_root

COVARIANCE = ris.Scenario(antennas=4, correlation=0.6).noise_covariance
DIRECTION = np.exp(1j * np.arange(4))


def noise(rng, *shape):
    return np.linalg.cholesky(COVARIANCE) @ complex_noise(rng, (*shape[:-1], 4, shape[-1]))


def achieved(result):
    return len(result.detections) / result.expected_false_alarms


def test_the_papers_statistics_and_laws(rng):
    snapshots, directions = noise(rng, 3, 10), complex_noise(rng, (3, 4))
    weights = np.linalg.solve(COVARIANCE, directions.T).T
    along = (abs(np.einsum("gn,gnt->gt", weights.conj(), snapshots)) ** 2).sum(1) / np.vecdot(
        weights, directions
    ).real
    total = np.einsum("gnt,gnt->", snapshots.conj(), np.linalg.solve(COVARIANCE, snapshots)).real
    for method, value, terms in (("glrt", along.sum(), 30), ("energy", total, 120)):
        result = ris.sense(snapshots, noise=COVARIANCE, direction=directions, method=method)
        assert (result.tests, result.groups, result.basis) == (1, 3, "exact")
        assert result.strongest.statistic == pytest.approx(value)
        assert result.strongest.p_value == pytest.approx(stats.gamma.sf(value, terms))


@pytest.mark.parametrize(("antennas", "snapshots", "groups"), [(1, 20, 2), (2, 8, 1), (4, 3, 6)])
def test_the_blind_glrts_law(rng, antennas, snapshots, groups):
    root = white_root(rng, (30_000, groups), antennas, snapshots)
    largest = np.linalg.eigvalsh(root.conj().mT @ root)[..., -1] / snapshots
    values, null = (
        group_likelihood(largest, snapshots).sum(axis=1),
        GroupLikelihood(antennas, snapshots, groups),
    )
    assert [null.detects(values, pfa).mean() / pfa for pfa in (0.2, 0.02)] == pytest.approx([1, 1], abs=0.12)
    assert null.threshold(1e-15) > null.threshold(1e-6) > null.threshold(0.02)


@pytest.mark.parametrize("method", DETECTORS)
@pytest.mark.parametrize("estimated", [False, True])
def test_every_method_holds_its_rate(rng, method, estimated):
    known = noise(rng, 40_000) if estimated else COVARIANCE
    result = ris.sense(
        noise(rng, 16 * 10_000), noise=known, direction=DIRECTION, block=16, method=method, pfa=0.1
    )
    assert achieved(result) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("method", DETECTORS)
def test_a_short_reference_is_allowed_for(rng, method):
    tests = (
        ris.sense(noise(rng, 20, 64), noise=noise(rng, 64), direction=DIRECTION, method=method, pfa=0.2)
        for _ in range(60)
    )
    assert 0.6 < np.mean([achieved(each) for each in tests]) < 1.4


def test_the_default_ignores_gain_and_scale_but_the_papers_test_does_not(rng):
    snapshots, reference = noise(rng, 50, 256), noise(rng, 8000)
    plain = ris.sense(snapshots, noise=reference, direction=DIRECTION)
    for gain, scale in ((1.4, 1), (1, 1e-12), (1, 1e12)):
        again = ris.sense(
            (gain * scale * snapshots).astype(np.complex64),
            noise=(scale * reference).astype(np.complex64),
            direction=DIRECTION,
        )
        assert again.log_p_values == pytest.approx(plain.log_p_values, abs=1e-2)
    assert (
        len(ris.sense(1.4 * snapshots, noise=reference, direction=DIRECTION, method="glrt").detections) == 50
    )


def test_noise_that_is_coloured_in_time_holds_the_rate(rng):
    snapshots, reference = (signal.lfilter([1], [1, -0.9j], noise(rng, 64 * 3000)) for _ in range(2))
    assert achieved(
        ris.sense(snapshots, noise=reference, direction=DIRECTION, block=64, pfa=0.1)
    ) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("direction", [None, [1, 1], [1, -1j]])
@pytest.mark.parametrize(("block", "pfa"), [(32, 0.02), (256, 0.1)])
def test_real_receiver_noise(data, direction, block, pfa):
    quiet, busy = (np.load(data / "lte-2antenna" / name) for name in ("noise.npy", "ue_on.npy"))
    settings = {"direction": direction, "block": block, "pfa": pfa}
    assert (
        0.5
        < np.mean([achieved(ris.sense(quiet[i::2], noise=quiet[1 - i :: 2], **settings)) for i in (0, 1)])
        < 2
    )
    found = ris.sense(busy, noise=quiet, **settings)
    assert len(found.detections) > 0.95 * found.tests


def test_the_default_also_hears_a_path_from_another_direction(rng):
    elsewhere = np.outer([1, -1, 0, 0], complex_noise(rng, 500))
    settings = {"noise": 1.0, "direction": np.ones(4)}
    snapshots = elsewhere + complex_noise(rng, (4, 500))
    assert ris.sense(snapshots, **settings).detected
    assert not ris.sense(snapshots, method="glrt", **settings).detected


def test_one_antenna_uses_energy_and_says_what_that_risks(rng):
    result = ris.sense(complex_noise(rng, 500, 2.0), noise=complex_noise(rng, 5000))
    assert (result.method, result.detected) == ("energy", True)
    assert "gain" in result.warnings[0]


@pytest.mark.parametrize("method", DETECTORS)
def test_silence_is_no_detection_and_a_noiseless_signal_is_one(rng, method):
    settings = {"noise": COVARIANCE, "direction": DIRECTION, "method": method, "pfa": 1e-15}
    assert not ris.sense(np.zeros((4, 50), complex), **settings).detected
    assert ris.sense(1e6 * np.outer(DIRECTION, complex_noise(rng, 50)), **settings).detected


def test_the_answer_does_not_depend_on_how_much_is_read_at_once(rng, monkeypatch):
    snapshots = noise(rng, 5, 2, 103)
    snapshots[3, :, :, 50:75] += 5 * DIRECTION[:, None]
    whole = ris.sense(snapshots, noise=COVARIANCE, groups=2, block=25)
    assert [(each.capture, each.block) for each in whole.detections] == [(3, 2)]
    for values in (56, 450, 1700):
        monkeypatch.setattr(inputs, "_VALUES_AT_ONCE", values)
        assert ris.sense(snapshots, noise=COVARIANCE, groups=2, block=25).log_p_values == pytest.approx(
            whole.log_p_values
        )


def test_a_long_file_streams(rng, tmp_path):
    np.save(tmp_path / "long.npy", complex_noise(rng, (2, 1 << 22), dtype=np.complex64))
    tracemalloc.start()
    result = ris.sense(tmp_path / "long.npy", noise=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.snapshots == 1 << 22
    assert peak < 32e6


def test_a_real_covariance_of_two_antennas_is_not_taken_for_iq_pairs(rng, tmp_path):
    np.save(tmp_path / "covariance.npy", [[2, 1], [1, 2]])
    snapshots = complex_noise(rng, (2, 20))
    assert ris.sense(snapshots, noise=tmp_path / "covariance.npy") == ris.sense(
        snapshots, noise=np.eye(2) + 1
    )


def test_a_signal_in_the_reference_is_flagged(rng):
    reference = noise(rng, 2000) + 20 * np.outer(DIRECTION, complex_noise(rng, 2000))
    assert "like a signal" in ris.sense(noise(rng, 100), noise=reference).warnings[0]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"noise": None}, "give `noise`"),
        ({"noise": np.ones((4, 4))}, "singular"),
        ({"noise": np.repeat(complex_noise(np.random.default_rng(0), (2, 500)), 2, axis=0)}, "singular"),
        ({"noise": np.ones((4, 10), complex)}, "too short"),
        ({"noise": np.triu(np.ones((4, 4), complex))}, "too short"),
        ({"noise": np.eye(3)}, "3 antennas"),
        ({"noise": -1.0}, "positive"),
        ({"recording": np.ones((4, 50))}, "real-valued"),
        ({"recording": np.ones((500, 4), complex)}, "antennas, snapshots"),
        ({"channel": np.ones((3, 8))}, "has 4 antennas"),
        (
            {"recording": np.ones((3, 4, 50), complex), "channel": np.ones((4, 8)), "groups": 3},
            "does not divide",
        ),
        ({"groups": 2}, "`groups`, G"),
        ({"direction": np.ones(5)}, "`direction` has shape"),
        ({"method": "glrt"}, "needs the direction"),
        ({"block": 51}, "`block`"),
        ({"block": 0}, "`block`"),
        ({"pfa": 0}, "false-alarm"),
        ({"pfa": 1}, "false-alarm"),
    ],
)
def test_bad_inputs_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        ris.sense(**{"recording": np.ones((4, 50), complex), "noise": COVARIANCE} | changes)


def test_a_burst_in_the_reference_is_left_out_and_named(rng):
    reference = noise(rng, 20_000)
    reference[:, :5000] += 3 * np.outer(DIRECTION, complex_noise(rng, 5000))
    assert "left out" in ris.sense(noise(rng, 100), noise=reference).warnings[0]
