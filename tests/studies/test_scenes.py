"""The built-in scenes against exact laws, and each low-dimensional model against its samples."""

import array_api_strict
import numpy as np
import pytest
from scipy.stats import ks_2samp

from rfsense import stats, studies
from rfsense.radar.cfar_maps import cfar
from rfsense.studies import CfarWindow, RadarCell, SensingBlock, Sweep

ADAPTIVE = ["kelly", "amf", "ace", "rao", "residual-ratio"]
EIGENVALUES = ["energy", "max-eigenvalue", "scaled-max-eigenvalue", "eigenvalue-ratio", "sphericity"]


def measure(scene, detectors, device="cpu", **sweep):
    with stats.Runner(seed=3, jobs=1, device=device) as runner:
        return studies.measure(runner, scene, detectors, Sweep(**sweep))


def values(scene, name, snr_db, rng, trials=20_000):
    data = next(scene.draw(rng, trials, [snr_db], np))
    statistic = scene.detector(name).statistic
    return statistic(*data) if isinstance(data, tuple) else statistic(data)


def within(row, name, exact, widths=1.7):
    """Inside a 99.9% interval."""
    value = row[name]
    return (
        value - widths * (value - row[f"{name}_low"])
        <= exact
        <= value + widths * (row[f"{name}_high"] - value)
    )


@pytest.mark.parametrize("snr_db", [-np.inf, 8])
@pytest.mark.parametrize(
    ("scene", "names"),
    [
        (RadarCell(n=4, k=9, correlation=0.9, cnr_db=10), ADAPTIVE),
        (RadarCell(n=5, k=7, doppler=[0.1, 0.15], interference=[0], signal="swerling3"), ADAPTIVE[:3]),
        (SensingBlock(n=4, m=6), EIGENVALUES),
        (SensingBlock(n=3, m=3, fading="rayleigh"), EIGENVALUES[1:4]),
    ],
)
def test_low_dimensional_models_agree_with_samples(rng, scene, names, snr_db):
    reduced = scene.reduced(names)
    assert reduced.numbers < scene.numbers
    for name in names:
        assert ks_2samp(values(scene, name, snr_db, rng), values(reduced, name, snr_db, rng)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("scene", "name"),
    [
        (RadarCell(clutter="k"), "kelly"),
        (RadarCell(test_gain_db=3), "kelly"),
        (RadarCell(doppler_error=0.01), "kelly"),
        (RadarCell(), "kelly/loaded"),
        (RadarCell(), "asd"),
        (SensingBlock(), "hadamard"),
        (SensingBlock(gain_spread_db=1), "energy"),
        (SensingBlock(signal="constant"), "energy"),
    ],
)
def test_no_model_is_used_where_it_does_not_hold(scene, name):
    assert scene.reduced([name]) is scene


@pytest.mark.parametrize(
    ("scene", "name", "law", "snr_db"),
    [
        (RadarCell(), "kelly", stats.law("kelly", n=8, k=32), range(0, 21, 5)),
        (RadarCell(4, 8, correlation=0.8), "nmf", stats.law("nmf", n=4), range(0, 21, 5)),
        (SensingBlock(1, 50), "energy", stats.law("energy", n=50), range(-10, 6, 5)),
        (
            CfarWindow(signal="swerling1"),
            "ca-cfar",
            stats.law("ca-cfar", k=16, signal="swerling1"),
            [0, 10, 25],
        ),
    ],
)
@pytest.mark.parametrize("threshold", ["law", "measured"])
def test_curves_agree_with_exact_laws(scene, name, law, snr_db, threshold):
    curves = measure(scene, [name], snr_db=snr_db, pfa=0.02, pd=[0.5, 0.9], threshold=threshold)
    assert not curves.warnings
    assert all(within(row, "pd", law.pd(0.02, row["snr_db"])) for row in curves.pd)
    assert all(
        within(row, "required_snr_db", law.required_snr_db(row["pd"], 0.02)) for row in curves.required_snr
    )
    (achieved,) = curves.false_alarms
    assert within(achieved, "achieved", law.p_value(achieved["threshold"]))
    assert all(within(row, "pfa", law.p_value(row["threshold"]), widths=2) for row in curves.roc)


def test_lower_tail_detectors_hold_their_rate_and_detect():
    curves = measure(SensingBlock(3, 12), ["sphericity", "hadamard"], snr_db=10, pfa=0.02, trials=10_000)
    assert all(within(row, "ratio", 1) for row in curves.false_alarms)
    assert all(row["pd"] > 0.99 for row in curves.pd)


def test_rates_of_1e_8_are_reached_by_importance_sampling():
    curves = measure(RadarCell(), ["kelly"], snr_db=[15, 20], pfa=1e-8, threshold="measured")
    (achieved,) = curves.false_alarms
    kelly = stats.law("kelly", n=8, k=32)
    assert achieved["sampling"] == "importance"
    assert kelly.p_value(achieved["threshold"]) == pytest.approx(1e-8, rel=0.05)
    assert within(achieved, "achieved", kelly.p_value(achieved["threshold"]))
    assert within(curves.required_snr[0], "required_snr_db", kelly.required_snr_db(0.9, 1e-8))


@pytest.mark.parametrize("method", ["ca-cfar", "go-cfar", "so-cfar", "os-cfar"])
def test_a_windows_statistic_is_that_of_the_sliding_detector(rng, method):
    powers = rng.exponential(size=(50, 13))
    noise = cfar(powers, method, reference=6, guard=0, axes=1).noise
    assert CfarWindow(12).detector(method).statistic(powers) == pytest.approx((powers / noise)[:, 6])


def ratios(scene, names):
    return [row["ratio"] for row in measure(scene, names, pfa=0.01, trials=20_000).false_alarms]


def test_flawed_scenes_break_the_detectors_that_they_should():
    amf, default = ratios(RadarCell(clutter="k", shape=0.5, correlation=0.9), ["amf", "tyler-ace-power"])
    assert amf > 3
    assert 0.7 < default < 1.4
    energy, blind = ratios(SensingBlock(m=32, noise_uncertainty_db=1), ["energy", "sphericity"])
    assert energy > 5
    assert 0.75 < blind < 1.25
    averaging, greatest = ratios(CfarWindow(edge_db=-20), ["ca-cfar", "go-cfar"])
    assert averaging > 2 * greatest


@pytest.mark.parametrize(
    ("scene", "names"),
    [
        (RadarCell(4, 12, interference=0.0, clutter="k"), ["kelly", "nmf", "ace/tyler"]),
        (SensingBlock(3, 8), ["max-eigenvalue", "hadamard"]),
    ],
)
def test_another_array_library_gives_the_same_tables(scene, names):
    sweep = {"snr_db": [0, 10], "pfa": 0.1, "pd": (), "trials": 300}
    strict, usual = (measure(scene, names, device, **sweep).pd for device in (array_api_strict, "cpu"))
    for ours, theirs in zip(strict, usual, strict=True):
        # Tyler's iteration stops at a tolerance, which the two forms reach by different steps.
        assert ours["pd"] == pytest.approx(theirs["pd"], abs=0.01 if "tyler" in ours["detector"] else 0)


def test_statistics_run_in_the_devices_library():
    seen = set()

    def energy(blocks):
        xp = blocks.__array_namespace__()
        seen.add(xp.__name__)
        return xp.sum(xp.abs(blocks) ** 2, axis=(1, 2))

    measure(SensingBlock(), {"energy": energy}, array_api_strict, pfa=0.1, trials=100)
    assert "array_api_strict" in seen
