"""Figs. 3 and 4: ROCs, and detection against the noise's correlation."""

from functools import partial
from itertools import product

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.methods import SCHEMES
from rfsense.ris.paper.trials import phase_one, phase_two
from rfsense.ris.sensing.observation import Evidence, detects
from rfsense.ris.simulation.draws import trials_at_once
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import rate_columns
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.ris.common import PAPER, SMALL, column, listed, scenario_of, verdict

_PFA = 0.01
_RATES = (0.001, 0.003, _PFA, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8)
_ROC_DB, _SWEEP_DB, _CORRELATIONS = (0, -4, -8), (-10, -15), (0.0, 0.3, 0.6, 0.9)
_GLRT, _ENERGY, _DEFAULT = "GLRT, optimal Φ", "energy, optimal Φ", "beam search"
_RANDOM = "GLRT, random Φ"
_TRIALS = {SMALL: 4000, PAPER: 1000}
_ARRIVAL_DEG = 30

_ROC_TEXT = """\
The paper does not give T for this figure. Each group has 16 snapshots in phase 1 and 4 new ones in \
phase 2; the beam search has as many in all. Thresholds come from each detector's law."""
_SWEEP_TEXT = """\
Pd at a false-alarm rate of 0.01, with 64 snapshots for each group in each phase. With a random Φ the \
surface keeps one random setting, and the GLRT looks along the direction that it heard in phase 1.

Correlated noise is strongest at broadside. Whitening therefore helps a surface seen at 30°; at 0° it \
hurts, until the correlation is so high that the scattered part of G takes over."""


def _detections(
    size: str,
    snr_db: float,
    snapshots: tuple[int, int],
    noise: tuple[float, float],
    scramble: bool,
    rng: np.random.Generator,
    count: int,
) -> dict[str, Array]:
    """Each scheme's decisions, (trials, rates). `noise` is the correlation and the arrival angle."""
    scenario, (first, second) = scenario_of(size, correlation=noise[0], arrival_deg=noise[1]), snapshots
    evidence: dict[str, list[Evidence]] = {}
    for setting in ("optimal", "random") if scramble else ("optimal",):
        heard = phase_one(scenario, snr_db, first, rng, count, scramble=setting == "random")
        parts = phase_two(scenario, heard, second, rng, optimise=setting == "optimal")
        evidence |= {f"GLRT, {setting} Φ": [parts["glrt"]], f"energy, {setting} Φ": [parts["energy"]]}
    evidence[_DEFAULT] = SCHEMES["beam-search"].trials(
        scenario, snr_db, scenario.group_count * (first + second), rng, count
    )
    return {
        name: np.column_stack([detects(each, rate) for rate in _RATES]) for name, each in evidence.items()
    }


def _measure(
    runner: Runner,
    size: str,
    snr_db: float,
    snapshots: tuple[int, int],
    noise: tuple[float, float],
    scramble: bool,
) -> list[Row]:
    trials = _TRIALS[size] // (16 if runner.quick else 1)
    label = f"detection, {size}, T = {snapshots[0]}, {snr_db} dB, correlation {noise[0]:g} at {noise[1]}°"
    chunk = partial(_detections, size, snr_db, snapshots, noise, scramble)
    found = runner.trials(label, chunk, trials, chunk=trials_at_once(scenario_of(size)))
    setting = {"size": size, "snr_db": snr_db, "correlation": noise[0], "arrival_deg": noise[1]}
    return [
        {**setting, "scheme": scheme, "pfa": rate, **rate_columns("pd", hits, trials)}
        for scheme, decisions in found.items()
        for rate, hits in zip(_RATES, decisions.sum(axis=0), strict=True)
    ]


def rocs(runner: Runner) -> Experiment:
    """Fig. 3."""
    rows = [
        row
        for size, snr_db in product(_TRIALS, _ROC_DB)
        for row in _measure(runner, size, snr_db, (16, 4), (0.3, _ARRIVAL_DEG), scramble=False)
    ]
    claims = []
    for size in _TRIALS:
        glrt, energy, ours = (
            column(rows, "pd", size=size, scheme=each, pfa=_PFA) for each in (_GLRT, _ENERGY, _DEFAULT)
        )
        claims.append(
            Claim(
                f"Pd at 0, −4, −8 dB, pfa 0.01 ({size})",
                "the GLRT beats the energy detector at every SNR",
                f"GLRT {listed(glrt)}. Energy {listed(energy)}",
                listed(ours),
                verdict(bool(np.all(np.greater_equal(glrt, energy)))),
            )
        )
    figure = curve_figure(rows, "pfa", "pd", "scheme", ("size", "snr_db"), log_x=True)
    return Experiment("Fig. 3: ROCs", _ROC_TEXT, {"fig3-roc": rows}, {"fig3-roc": figure}, claims)


def correlation(runner: Runner) -> Experiment:
    """Fig. 4, and the same with the surface at broadside."""
    cases = [*product(_TRIALS, _SWEEP_DB, [_ARRIVAL_DEG]), (SMALL, _SWEEP_DB[0], 0)]
    rows = [
        row
        for (size, snr_db, arrival), rho in product(cases, _CORRELATIONS)
        for row in _measure(runner, size, snr_db, (64, 64), (rho, arrival), scramble=True)
        if row["pfa"] == _PFA
    ]
    figures = {
        name: curve_figure(
            [row for row in rows if row["arrival_deg"] == arrival],
            "correlation",
            "pd",
            "scheme",
            ("size", "snr_db"),
        )
        for name, arrival in (("fig4-correlation", _ARRIVAL_DEG), ("fig4-broadside", 0))
    }
    claims = [claim for case in cases for claim in _sweep_claims(rows, *case)]
    return Experiment("Fig. 4: noise correlation", _SWEEP_TEXT, {"fig4-correlation": rows}, figures, claims)


def _sweep_claims(rows: list[Row], size: str, snr_db: float, arrival: float) -> list[Claim]:
    def values(scheme: str, name: str = "pd") -> list[float]:
        return column(rows, name, size=size, snr_db=snr_db, arrival_deg=arrival, scheme=scheme)

    def never_below(scheme: str, other: str) -> bool:
        return bool(np.all(np.greater_equal(values(scheme, "pd_high"), values(other, "pd_low"))))

    what = f"Pd at ρ = 0, 0.3, 0.6, 0.9 ({size}, {snr_db} dB, arrival {arrival}°)"
    ours = listed(values(_DEFAULT))
    low, high = values(_GLRT, "pd_low"), values(_GLRT, "pd_high")
    rises = low[-1] > high[0] and bool(np.all(np.greater_equal(high[1:], low[:-1])))
    claims = [Claim(what, "rises with ρ", f"GLRT {listed(values(_GLRT))}", ours, verdict(rises))]
    if arrival and snr_db == _SWEEP_DB[0]:
        random = f"GLRT, random Φ {listed(values(_RANDOM))}"
        claims += [
            Claim(
                what, "the optimal Φ beats a random one", random, ours, verdict(never_below(_GLRT, _RANDOM))
            ),
            Claim(
                what,
                "the GLRT with a random Φ beats the energy detector with the optimal one",
                f"{random}. Energy, optimal Φ {listed(values(_ENERGY))}",
                ours,
                verdict(never_below(_RANDOM, _ENERGY) and not never_below(_ENERGY, _RANDOM)),
            ),
        ]
    return claims
