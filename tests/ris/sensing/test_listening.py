import numpy as np
import pytest

from rfsense import InputError, ris
from rfsense.ris.methods import LIVE_SCHEMES
from rfsense.ris.settings import energy


def run(scenario, snr_db, seed, **settings):
    link = ris.SimulatedLink(scenario, snr_db, seed)
    known = {"noise": link.noise_covariance, "channel": link.channel, "surface": scenario.surface}
    return link, ris.listen(link, **known | {"groups": scenario.groups} | settings)


@pytest.mark.parametrize("method", LIVE_SCHEMES)
@pytest.mark.slow
def test_every_scheme_holds_its_rate_snapshot_by_snapshot(rng, method):
    link = ris.SimulatedLink(ris.Scenario(antennas=2, elements=4), None, rng)
    known = {"noise": link.noise_covariance, "channel": link.channel, "surface": "full", "snapshots": 8}
    p_values = np.array([ris.listen(link, method=method, **known).strongest.p_value for _ in range(700)])
    # The default's two parts overlap most with two antennas, which costs up to a tenth of the rate.
    assert np.mean(p_values < 0.4) / 0.4 == pytest.approx(0.97, abs=0.13)


@pytest.mark.parametrize(
    ("method", "snr_db", "changes"),
    [
        ("beam-search", -9, {"surface": ris.Surface(bits=1, rows=2), "transmitter": "line-of-sight"}),
        ("beam-search", -12, {"direct_db": 12}),
        ("group-wise", -4, {"surface": ris.Surface(bits=2)}),
        ("group-wise-energy", -3, {"elements": 10}),
        ("stacked", -5, {}),
    ],
)
@pytest.mark.slow
def test_the_reduced_models_agree_with_snapshots(rng, method, snr_db, changes):
    scenario, settings = (
        ris.Scenario(**{"antennas": 4, "elements": 8} | changes),
        {"method": method, "pfa": 0.05},
    )
    sampled = np.mean([run(scenario, snr_db, rng, snapshots=24, **settings)[1].detected for _ in range(200)])
    reduced = ris.detection_probability(scenario, snr_db, 24, trials=2000, **settings)
    assert 0.15 < reduced < 0.85
    assert sampled == pytest.approx(reduced, abs=0.1)


def test_the_papers_scheme_runs_at_the_papers_size():
    _, result = run(ris.Scenario(elements=512, groups=16), -3, 0, method="group-wise", snapshots=2048)
    assert (result.detected, result.groups, result.snapshots) == (True, 16, 1024)
    matrix = result.setting.matrix()
    assert np.allclose(matrix @ matrix.conj().T, np.eye(512))


@pytest.mark.parametrize("snr_db", [-18, 20])
@pytest.mark.parametrize("surface", [ris.Surface("full"), ris.Surface(bits=1), ris.Surface(bits=2, rows=8)])
def test_the_search_ends_on_a_good_setting(snr_db, surface):
    link, result = run(ris.Scenario(surface=surface, transmitter="line-of-sight"), snr_db, 3)
    best = ris.design(link.channel, link.incident, surface=surface).gain_db
    assert result.detected
    assert 10 * np.log10(energy(link.response(result.setting))) > best - 3


def test_the_search_needs_no_channel_and_spends_exactly_its_budget():
    link, asked = ris.SimulatedLink(ris.Scenario(transmitter="line-of-sight"), -12, 0), []

    def hardware(setting, snapshots):
        asked.append(snapshots)
        assert set(setting.codes) <= {0, 1}
        return link(setting, snapshots) * np.exp(1j * len(asked))

    result = ris.listen(
        hardware, noise=link.noise(5000), elements=64, surface=ris.Surface(bits=1), snapshots=1001
    )
    assert (result.detected, result.directed, sum(asked)) == (True, False, 1001)


def test_the_search_picks_from_a_codebook(rng):
    link = ris.SimulatedLink(ris.Scenario(elements=16), -5, 0)
    codebook = rng.integers(2, size=(12, 16))
    codebook[7] = ris.design(link.channel, link.incident, bits=1).setting.codes
    result = ris.listen(link, noise=link.noise_covariance, codebook=codebook, surface=ris.Surface(bits=1))
    assert np.array_equal(result.setting.codes, codebook[7])


def test_tuning_from_power_alone_comes_close_to_the_optimum():
    link = ris.SimulatedLink(ris.Scenario(elements=32), 5, 0)
    found = ris.tune(link, 32, surface=ris.Surface(bits=2))
    best = ris.design(link.channel, link.incident, bits=2).gain_db
    assert 10 * np.log10(energy(link.response(found.setting))) > best - 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hardware": lambda setting, count: np.ones((count + 1, 2))}, "antennas, snapshots"),
        ({"hardware": lambda setting, count: np.ones((3, count))}, "returned 3 antennas"),
        ({"hardware": lambda setting, count: np.full((2, count), np.nan)}, "NaN"),
        ({"elements": 9}, "same number of elements"),
        ({"method": "group-wise", "groups": 3}, "does not divide"),
        ({"method": "group-wise", "snapshots": 5}, "need 8 snapshots"),
        ({"method": "group-wise", "channel": None, "elements": 8}, "need the channel"),
    ],
)
def test_bad_inputs_are_named(changes, cause):
    link = ris.SimulatedLink(ris.Scenario(antennas=2, elements=8), 0, 0)
    with pytest.raises(InputError, match=cause):
        ris.listen(**{"hardware": link, "noise": 5.0, "channel": link.channel} | changes)
