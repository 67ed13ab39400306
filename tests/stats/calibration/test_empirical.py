import json

import numpy as np
import pytest

from rfsense import InputError, stats


@pytest.mark.parametrize("lower_tail", [False, True])
def test_the_rate_holds_on_average_and_its_interval_covers(rng, lower_tail):
    achieved, covered = [], []
    for _ in range(1000):
        law = stats.calibrate(rng.random(1999), lower_tail=lower_tail)
        rate = law.threshold(0.01) if lower_tail else 1 - law.threshold(0.01)
        low, high = law.pfa_interval(0.01, 0.9)
        achieved.append(rate)
        covered.append(low <= rate <= high)
    assert np.mean(achieved) == pytest.approx(0.01, rel=0.03)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("lower_tail", [False, True])
def test_p_values_agree_with_decisions_even_with_ties(rng, lower_tail):
    law = stats.calibrate(rng.poisson(20, 5000), lower_tail=lower_tail)
    values = np.arange(0, 50, 0.5)
    np.testing.assert_array_equal(law.detects(values, 0.02), law.p_value(values) <= 0.02)
    low, high = law.pfa_interval(0.02)
    assert low < law.detects(rng.poisson(20, 200_000), 0.02).mean() < high
    assert np.isnan(law.p_value(np.nan))


def test_too_few_values_are_refused_with_the_number_needed(rng):
    law = stats.calibrate(rng.random(1000))
    assert law.threshold(law.smallest_pfa) < 1
    with pytest.raises(InputError, match="at least 10,000 values"):
        law.threshold(1e-3)


@pytest.mark.parametrize("count", [11, 31, 498, 500, 4321, 99_000])
def test_the_advised_pfa_is_accepted(rng, count):
    law = stats.calibrate(rng.random(count))
    with pytest.raises(InputError) as refusal:
        law.threshold(1e-6)
    advised = float(str(refusal.value).split()[-3])
    assert law.smallest_pfa <= advised < 1.1 * law.smallest_pfa
    assert law.threshold(advised) < 1


@pytest.mark.parametrize(
    ("values", "message"),
    [([], "too few"), ([1.0] * 50, "all equal"), ([*range(50), np.nan], "NaN"), (np.arange(50) * 1j, "real")],
)
def test_unusable_values(values, message):
    with pytest.raises(InputError, match=message):
        stats.calibrate(values)


def test_saving_and_loading(rng, tmp_path):
    law, path = stats.calibrate(rng.random(500), lower_tail=True), tmp_path / "law.json"
    law.save(path)
    assert stats.load_calibration(path).threshold(0.1) == law.threshold(0.1)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="upgrade"):
        stats.load_calibration(path)
    for damaged in ("", "[1]", '{"format": "other", "format_version": 1}'):
        path.write_text(damaged)
        with pytest.raises(InputError, match="not a saved calibration"):
            stats.load_calibration(path)


def test_format_version_1_still_opens(tmp_path):
    saved = {
        "format": "rfsense-calibration",
        "format_version": 1,
        "lower_tail": False,
        "values": [*range(99)],
    }
    (tmp_path / "old.json").write_text(json.dumps(saved))
    assert stats.load_calibration(tmp_path / "old.json").threshold(0.1) == 89


def test_rate_intervals_at_their_ends():
    low, high = stats.rate_interval([0, 20], 20)
    np.testing.assert_allclose([low, high], [[0, 0.025**0.05], [1 - 0.025**0.05, 1]])
    with pytest.raises(InputError, match="impossible"):
        stats.rate_interval(3, 2)


def test_saving_replaces_only_an_earlier_calibration(tmp_path, rng):
    law, path = stats.calibrate(rng.random(100)), tmp_path / "notes.json"
    path.write_text("{}")
    with pytest.raises(InputError, match="not an earlier calibration"):
        law.save(path)
    assert path.read_text() == "{}"
    law.save(path, overwrite=True)
    stats.calibrate(rng.random(50)).save(path)
    assert stats.load_calibration(path).values.size == 50
