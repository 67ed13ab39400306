import tracemalloc

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import rfsense
from rfsense import InputError, ris
from rfsense.ris.settings import energy
from rfsense.signals.noise import complex_noise


def loss_db(scene, setting, surface="diagonal"):
    best = ris.design(scene.channel, scene.incident, direct=scene.direct, surface=surface).gain_db
    return best - 10 * np.log10(energy(scene.direct + scene.channel @ setting.apply(scene.incident)))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scale_changes_only_the_gain(rng, scale):
    channel, incident = complex_noise(rng, (4, 32)), complex_noise(rng, 32)
    plain, scaled = (
        ris.design(channel, incident, bits=2),
        ris.design(scale * channel, scale * incident, bits=2),
    )
    assert scaled.gain_db == pytest.approx(plain.gain_db + 40 * np.log10(scale))
    assert scaled.improvement_db == pytest.approx(plain.improvement_db)


def test_with_noise_it_maximises_the_snr_instead_of_the_power(rng):
    channel, incident = complex_noise(rng, (4, 16)), complex_noise(rng, 16)
    covariance = ris.Scenario(antennas=4, correlation=0.9).noise_covariance
    found = ris.design(channel, incident, surface="full", noise=covariance)
    best = np.linalg.eigvalsh(channel.conj().T @ np.linalg.solve(covariance, channel))[-1] * energy(incident)
    assert 10 ** (found.gain_db / 10) == pytest.approx(best)
    response = channel @ found.setting.apply(incident)
    assert np.allclose(found.direction, response / np.linalg.norm(response))


@pytest.mark.parametrize("direct_db", [None, 20])
@pytest.mark.parametrize("seed", range(2))
def test_recordings_of_random_patterns_stand_in_for_h(seed, direct_db):
    scenario = ris.Scenario(elements=32, surface=ris.Surface(bits=1), direct_db=direct_db)
    scene = ris.simulate(scenario, seed=seed)
    found = ris.design(scene.channel, phase1=scene.phase1, patterns=scene.patterns, noise=scene.noise)
    assert (found.method, found.warnings) == ("joint", ())
    assert loss_db(scene, found.setting) < 0.5


def test_group_wise_recordings_align_each_group_and_say_that_phases_are_lost():
    link = ris.SimulatedLink(ris.Scenario(elements=32), 40, seed=0)
    masks = np.repeat(np.eye(4), 8, axis=1)
    phase1 = np.array([link(ris.Setting(on + 0j), 500) for on in masks])
    surface = ris.Surface("group", groups=4)
    found = ris.design(link.channel, phase1=phase1, noise=link.noise_covariance, surface=surface)
    best = ris.design(link.channel, link.incident, noise=link.noise_covariance, surface=surface)
    ours, ideal = ((masks * each.setting.apply(link.incident)) @ link.channel.T for each in (found, best))
    assert energy(ours) == pytest.approx(energy(ideal), rel=0.05)
    assert "lose their phases" in found.warnings[0]


def test_a_silent_phase_1_and_a_rank_one_channel_are_flagged(rng):
    found = ris.design(np.ones((4, 4)), phase1=complex_noise(rng, (4, 200), 1.3), noise=1.0)
    assert any("only 1 of" in warning for warning in found.warnings)
    found = ris.design(complex_noise(rng, (4, 8)), phase1=complex_noise(rng, (2, 4, 200)), noise=1.0)
    assert "hardly rises above the noise" in found.warnings[0]


@pytest.mark.parametrize(
    "surface", [ris.Surface(bits=1), ris.Surface(bits=2), ris.Surface(states=[0.9, -0.5 + 0.3j])]
)
@pytest.mark.parametrize("direct", [0, 6])
def test_power_readings_alone_find_the_setting(rng, surface, direct):
    cascade, codes = complex_noise(rng, 32), rng.integers(len(surface.levels), size=(256, 32))
    powers = (abs(direct + surface.levels[codes] @ cascade) ** 2 + 3) * rng.lognormal(0, 0.1, 256)
    found = ris.design_from_powers(codes, 1e-9 * powers, surface=surface)
    best = ris.design(cascade, np.ones(32), direct=[direct], surface=surface).gain_db
    assert 20 * np.log10(abs(direct + found.setting.coefficients @ cascade)) > best - 0.5
    assert found.gain_db == pytest.approx(best - 90, abs=1)
    assert not found.warnings


def test_power_readings_that_are_noise_are_flagged(rng):
    found = ris.design_from_powers(rng.choice([1, -1], (128, 16)), rng.gamma(50, size=128))
    assert "doubtful" in found.warnings[0]


def test_a_codebook_of_settings_gives_its_best_entry(rng):
    channel, incident, codes = (
        complex_noise(rng, (2, 8)),
        complex_noise(rng, 8),
        rng.integers(2, size=(20, 8)),
    )
    found = ris.design(channel, incident, bits=1, codebook=codes)
    assert found.entry == energy(((1 - 2 * codes) * incident) @ channel.T).argmax()
    assert np.array_equal(found.setting.codes, codes[found.entry])


def test_openris_gives_the_strongest_measured_entry_at_every_pair_of_angles(data):
    path = data / "openris" / "patterns.npz"
    arrays, recording = dict(np.load(path)), rfsense.open(path, var="gain_db")
    for i, j in np.ndindex(4, 61):
        gains, angles = (
            arrays["gain_db"][i, :, j],
            {"tx_deg": arrays["tx_deg"][i], "rx_deg": arrays["rx_deg"][j]},
        )
        if np.isnan(gains).all():
            with pytest.raises(InputError, match="no measurement"):
                ris.design_from_codebook(recording, **angles)
        else:
            found = ris.design_from_codebook(recording, **angles)
            assert (found.entry, found.beam_deg) == (
                np.nanargmax(gains),
                arrays["beam_deg"][np.nanargmax(gains)],
            )
    assert ris.design_from_codebook(path, tx_deg=120, rx_deg=60).beam_deg == 60
    with pytest.raises(InputError, match="give `tx_deg` in that range"):
        ris.design_from_codebook(path, rx_deg=60)


def test_a_large_matrix_is_written_without_being_formed(rng, tmp_path):
    found = ris.design(complex_noise(rng, (2, 3000)), complex_noise(rng, 3000), surface="full")
    tracemalloc.start()
    found.save(tmp_path / "large.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    matrix = np.load(tmp_path / "large.npy", mmap_mode="r")
    assert peak < matrix.nbytes / 4
    assert np.allclose(matrix[:, -1], found.setting.apply(np.eye(1, 3000, 2999)[0]))


def test_every_file_form_holds_the_setting(rng, tmp_path):
    channel, incident = complex_noise(rng, (2, 12)), complex_noise(rng, 12)
    full, coarse = (
        ris.design(channel, incident, surface=each) for each in ("full", ris.Surface(bits=2, rows=3))
    )
    for name in ("full.npy", "full.npz", "full.mat"):
        full.save(tmp_path / name)
    assert np.allclose(np.load(tmp_path / "full.npy"), full.setting.matrix())
    for parts in (np.load(tmp_path / "full.npz"), loadmat(tmp_path / "full.mat")):
        mirror = parts["mirrors"].ravel()
        rebuilt = parts["coefficients"].reshape(-1, 1) * (np.eye(12) - 2 * np.outer(mirror, mirror.conj()))
        assert np.allclose(rebuilt, full.setting.matrix())
    coarse.save(tmp_path / "grid.csv")
    grid = np.loadtxt(tmp_path / "grid.csv", delimiter=",")
    assert grid.shape == (3, 4)
    assert np.allclose(1j ** grid.ravel(), coarse.setting.coefficients)
    with pytest.raises(InputError, match="give `bits`"):
        full.save(tmp_path / "none.csv")
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"incident": np.ones(7)}, "one value for each element"),
        ({"channel": np.ones((8, 3))}, "transpose G"),
        ({"direct": np.ones(8)}, "one value for each antenna"),
        ({"channel": np.zeros((3, 8))}, "all zeros"),
        ({"incident": np.zeros(8)}, "all zeros"),
        ({"incident": np.full(8, np.nan)}, "NaN"),
        ({"noise": np.ones((3, 3))}, "singular"),
        ({"noise": np.eye(4)}, "4 antennas"),
        ({"surface": ris.Surface("group", groups=3)}, "`groups` 3 does not divide"),
        ({"surface": ris.Surface(rows=5)}, "`rows` 5 does not divide"),
        ({"incident": None}, "either `incident`"),
        ({"incident": None, "phase1": np.ones((2, 3, 9), complex)}, "needs the noise"),
        ({"incident": None, "phase1": np.ones((3, 3, 9), complex), "noise": 1}, "does not divide"),
        ({"incident": None, "phase1": np.ones((2, 4, 9), complex), "noise": 1}, "3 antennas"),
        ({"codebook": np.eye(8, dtype=int)}, "`bits` or `states`"),
    ],
)
def test_bad_inputs_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        ris.design(**{"channel": np.ones((3, 8)), "incident": np.ones(8)} | changes)


@pytest.mark.parametrize("direct", [0, 25, 100])
def test_states_that_are_not_quite_opposite_lose_nothing_to_regression(rng, direct):
    cascade, actual = complex_noise(rng, 64), ris.Surface(states=[0.85, 0.7 * np.exp(2.6j)])
    codes = rng.integers(2, size=(512, 64))
    powers = abs(direct + actual.levels[codes] @ cascade) ** 2 * rng.lognormal(0, 0.07, 512)
    slopes = np.linalg.lstsq(np.column_stack([codes, np.ones(512)]), powers)[0][:-1]
    ours, regression = (
        20 * np.log10(abs(direct + actual.levels[chosen] @ cascade))
        for chosen in (ris.design_from_powers(codes, powers, bits=1).setting.codes, 1 * (slopes > 0))
    )
    assert ours > regression - 0.05
    assert ours > ris.design(cascade, np.ones(64), direct=[direct], surface=actual).gain_db - 0.2


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.mat", "x.csv"])
def test_a_setting_replaces_only_an_earlier_setting(rng, tmp_path, name):
    path, samples = tmp_path / name, complex_noise(rng, 16)
    first, second = (ris.design(complex_noise(rng, (2, 16)), samples, bits=2) for _ in range(2))
    first.save(path)
    second.save(path)
    {
        ".npy": lambda: np.save(path, samples),
        ".npz": lambda: np.savez(path, samples=samples),
        ".mat": lambda: savemat(path, {"samples": samples}),
        ".csv": lambda: np.savetxt(path, rng.integers(256, size=(20, 2)), fmt="%d", delimiter=","),
    }[path.suffix]()
    recording = path.read_bytes()
    with pytest.raises(InputError, match="not an earlier setting"):
        first.save(path)
    assert path.read_bytes() == recording
    first.save(path, overwrite=True)
    assert path.read_bytes() != recording
