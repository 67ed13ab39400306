"""What every registered law must do."""

import pickle

import numpy as np
import pytest

from rfsense import InputError, stats

EXAMPLES = {
    "energy": {"n": 100},
    "estimated-energy": {"n": 16, "k": 100},
    "matched-subspace": {"p": 2},
    "ca-cfar": {"k": 16},
    "go-cfar": {"k": 16, "pulses": 3},
    "so-cfar": {"k": 16, "signal": "swerling3"},
    "os-cfar": {"k": 16, "r": 12},
    "nmf": {"n": 16},
    **{name: {"n": 16, "k": 64, "p": 2, "t": 1} for name in ("kelly", "amf", "ace", "rao")},
    "tyler-ace-power": {"n": 8, "k": 32, "cells": 1000},
    **{name: {"n": 4, "m": 30} for name in ("max-eigenvalue", "scaled-max-eigenvalue", "eigenvalue-ratio")},
    **{name: {"n": 4, "m": 30} for name in ("sphericity", "hadamard")},
    **{name: {"n": 4, "m": 30, "k": 100} for name in ("roy", "whitened-eigenvalue")},
    "ris-glrt": {"g": 4, "m": 8},
    "ris-energy": {"n": 4, "g": 4, "m": 8},
}


@pytest.fixture(params=list(stats.LAWS))
def law(request):
    return stats.law(request.param, **EXAMPLES[request.param])


def test_p_values_invert_thresholds_singly_and_in_bulk(law):
    rates = np.array([0.99, 0.5, 1e-3, 1e-9, 1e-15])
    thresholds = [law.threshold(pfa) for pfa in rates]
    np.testing.assert_allclose(law.p_value(thresholds), rates, rtol=1e-7)
    np.testing.assert_allclose(law.p_value(np.tile(thresholds, (100, 1)))[-1], rates, rtol=1e-4)


@pytest.mark.parametrize("repeats", [1, 20])
def test_p_values_fall_from_one_to_zero_and_keep_nan(law, repeats):
    far = law.threshold(1e-25)
    values = [-1.0, law.threshold(0.9), law.threshold(1e-3), far, np.inf]
    if law.lower_tail:
        values[0], values[-1] = 2.0, -1.0
    log_p = law.log_p_value([*values, np.nan] * repeats)[:6]
    assert log_p[0] == 0
    assert np.all(np.diff(log_p[:5]) < 0)
    assert np.isnan(log_p[5])
    assert law.p_value([]).shape == (0,)


def test_required_snr_gives_the_pd_asked_for(law):
    if law.name == "tyler-ace-power":
        with pytest.raises(InputError, match="no model of the signal"):
            law.required_snr_db(0.5, 1e-3)
        return
    within = 0.01 if law.pd_basis == "simulated" else 1e-7
    assert law.pd(1e-3, law.required_snr_db(0.5, 1e-3)) == pytest.approx(0.5, abs=within)
    rates, pds = law.roc(0.0, [1e-4, 1e-2, 0.5])
    assert np.all(np.diff(pds) >= 0)
    assert np.all(pds > rates)
    assert law.pd(0.1, -np.inf) == pytest.approx(0.1, abs=within)


def test_laws_travel_to_other_processes(law):
    assert pickle.loads(pickle.dumps(law)).threshold(0.01) == law.threshold(0.01)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("scaled-max-eigenvalue", {"n": 16, "m": 64}),
        ("scaled-max-eigenvalue", {"n": 8, "m": 10**6}),
        ("eigenvalue-ratio", {"n": 8, "m": 8}),
        ("roy", {"n": 64, "m": 1000, "k": 70}),
        ("sphericity", {"n": 64, "m": 64}),
        ("hadamard", {"n": 3, "m": 10**7}),
        ("ace", {"n": 1000, "k": 4000, "p": 100}),
    ],
)
def test_extreme_sizes(name, parameters):
    law, rates = stats.law(name, **parameters), [0.999, 1e-2, 1e-15]
    np.testing.assert_allclose(law.p_value([law.threshold(pfa) for pfa in rates]), rates, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("kely", {}, "did you mean 'kelly'"),
        ("kelly", {"n": 8}, "needs `k`"),
        ("kelly", {"n": 8, "k": 7}, "`k` is 7"),
        ("kelly", {"n": 8, "k": 32, "m": 3}, "no parameter `m`"),
        ("ace", {"n": 4, "k": 32, "p": 3, "t": 1}, "`t` is 1"),
        ("go-cfar", {"k": 7}, "even"),
        ("os-cfar", {"k": 8, "r": 9}, "`r` is 9"),
        ("hadamard", {"n": 4, "m": 3}, "`m` is 3"),
        ("sphericity", {"n": 2.5, "m": 30}, "whole number"),
        ("energy", {"n": float("nan")}, "`n` is nan"),
        ("energy", {"n": 4, "signal": "swerling5"}, "unknown signal"),
    ],
)
def test_impossible_parameters_are_named(name, parameters, message):
    with pytest.raises(InputError, match=message):
        stats.law(name, **parameters)
