import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm

from rfsense import InputError, stats, studies
from rfsense.studies import Sweep
from rfsense.studies.estimates import auc_columns, mean_columns, roc_rows

LEVEL = {"level": lambda x: x}


def tone(rng, trials, snr_db, scale=1.0):
    return scale * (rng.standard_normal(trials) + 10 ** (snr_db / 20))


def measure(scene=tone, detectors=LEVEL, seed=0, **sweep):
    with stats.Runner(seed=seed, jobs=1) as runner:
        return studies.measure(runner, scene, detectors, Sweep(**sweep))


def test_intervals_cover_the_truth_about_95_times_in_100():
    """The thresholds are measured on few trials, so an interval that ignored their error would fail."""
    edge = norm.isf(0.02)
    exact = {"pd": norm.sf(edge - 10 ** (5 / 20)), "required_snr_db": 20 * np.log10(edge + norm.ppf(0.7))}
    covered = []
    for seed in range(100):
        curves = measure(seed=seed, snr_db=[0, 5, 15], pfa=0.02, pd=0.7, trials=3000)
        rows = {"pd": curves.pd[1], "required_snr_db": curves.required_snr[0]}
        covered.append(
            [row[f"{name}_low"] <= exact[name] <= row[f"{name}_high"] for name, row in rows.items()]
        )
    assert np.all(np.mean(covered, axis=0) >= 0.88)
    assert not np.all(covered)


@pytest.mark.parametrize("precision", [0.02, 0.005])
def test_a_run_stops_at_the_precision_asked(precision):
    def wide(rng, trials, snr_db):  # makes the chunks small
        return tone(rng, trials, snr_db), np.broadcast_to(0, (trials, 100))

    curves = measure(wide, {"level": lambda x, _: x}, snr_db=[4, 10], pfa=0.05, precision=precision)
    assert 0.8 * precision < max(row["pd_high"] - row["pd_low"] for row in curves.pd) / 2 <= precision
    (achieved,) = curves.false_alarms
    assert (achieved["ratio_high"] - achieved["ratio_low"]) / 2 == pytest.approx(0.1, rel=0.15)


def test_limits_that_were_hit_are_reported():
    warnings = " ".join(measure(snr_db=[0, 5], pfa=0.05, max_trials=1000).warnings)
    for part in ("known to ±", "takes more than max_trials", "outside the sweep"):
        assert part in warnings


def test_detectors_see_the_same_draws_and_any_scale_gives_the_same_curves():
    detectors = {"tiny": lambda x: 1e-12 * x, "huge": lambda x: 1e12 * x, "bent": np.exp}
    curves = measure(detectors=detectors, snr_db=[0, 6], pfa=0.01, pd=(), trials=5000)
    tiny, huge, bent = np.reshape([row["pd"] for row in curves.pd], (3, 2)).tolist()
    assert tiny == huge == bent


def test_a_statistic_with_few_values_does_not_exceed_its_rate():
    curves = measure(detectors={"rounded": np.round}, snr_db=[0, 20], pfa=0.02, trials=20_000)
    assert curves.false_alarms[0]["achieved"] == pytest.approx(norm.sf(2.5), rel=0.3)


def test_memory_does_not_grow_with_the_trials():
    def peak(trials):
        tracemalloc.start()
        measure(studies.RadarCell(), ["kelly"], snr_db=[10], pfa=1e-3, pd=(), trials=trials)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(10_000)
    assert peak(4_000_000) < 1.2 * peak(200_000)


@pytest.mark.parametrize(
    ("detectors", "sweep", "message"),
    [
        ({"total": np.sum}, {}, "'total' gave float64 values of shape"),
        ({"complex": lambda x: 1j * x}, {}, "one real number"),
        ({"broken": lambda x: x * np.nan}, {}, "'broken' gave NaN"),
        (["kelly"], {}, "knows no detector 'kelly'"),
        ({}, {}, "detectors is empty"),
        (LEVEL, {"pfa": 1e-15}, "pfa 1e-15 is out of reach"),
    ],
)
def test_faults_show_before_any_chunk_runs(detectors, sweep, message):
    with stats.Runner(jobs=1) as runner, pytest.raises(InputError, match=message):
        studies.measure(runner, tone, detectors, Sweep(**sweep))
    assert runner.computed == 0


def test_a_design_varies_a_functions_keywords():
    design = studies.Design({"a": tone}, LEVEL, Sweep(pfa=0.1, trials=20_000), vary={"scale": [1, 10]})
    small, large = studies.study(design, jobs=1).tables["false-alarms"]
    assert (small["scene"], small["scale"], large["scale"]) == ("a", 1, 10)
    assert [small["threshold"], large["threshold"]] == pytest.approx([1.28, 12.8], rel=0.03)


def test_estimates_from_samples(rng):
    null, signal = rng.normal(0, 1, (200, 300)), rng.normal(1, 1, (200, 300))
    for estimates, name, exact in (
        (map(auc_columns, null, signal), "auc", norm.cdf(2**-0.5)),
        ((mean_columns("mean", values[:5]) for values in signal), "mean", 1),
    ):
        assert 0.9 < np.mean([row[f"{name}_low"] < exact < row[f"{name}_high"] for row in estimates]) < 0.99
    for row in roc_rows(null, signal):
        assert [row["pfa"], row["pd"]] == pytest.approx(norm.sf(row["threshold"] - np.arange(2)), abs=0.01)
