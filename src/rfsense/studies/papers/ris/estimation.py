"""Fig. 2: the errors of the channel and power estimates."""

from functools import partial
from itertools import product

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.designing.estimation import estimate_jointly, misalignment
from rfsense.ris.paper.trials import phase_one
from rfsense.ris.settings import energy, grouped
from rfsense.ris.simulation.draws import draw_scatters, trials_at_once, whitened_draw
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import columns, mean_columns
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.ris.common import PAPER, SMALL, SQUARE, column, listed, scenario_of, verdict

_SNAPSHOTS = (40, 100, 500, 1000)
_QUOTED_DB = (0, 10, 20)
_TRIALS = {
    (SMALL, "group-wise"): 400,
    (SQUARE, "group-wise"): 16,
    (PAPER, "group-wise"): 64,
    (SMALL, "joint"): 12,
}
_MOST_PATTERNS = 200
_LABELS = {
    "group_error": "1 − |ĥᴴh|² of a group",
    "whole_error": "1 − |ĥᴴh|² of the surface",
    "power_error": "relative MSE of the transmit power",
    "snr_error": "relative MSE of the received SNR",
}
_TEXT = """\
The error of a unit estimate ĥ of a unit channel h is 1 − |ĥᴴh|², since the data fix neither scale nor \
phase. It is given for each group, and for the whole surface after stacking. T is the snapshots of a \
group.

Eq. 13 is scored twice: as the transmit power that the paper says it is, and as the received SNR that it \
estimates. The joint estimate, our default, spends the same snapshots on random ±1 patterns of the whole \
surface."""


def _errors(estimate: Array, power: Array, truth: Array, group_size: int) -> dict[str, Array]:
    return {
        "group_error": misalignment(grouped(estimate, group_size), grouped(truth, group_size)).mean(axis=-1),
        "power_error": (power * truth.shape[-1] / energy(truth) - 1) ** 2,
    }


def _group_wise(
    size: str, snapshots: int, snr_db: float, rng: np.random.Generator, count: int
) -> dict[str, Array]:
    scenario = scenario_of(size)
    first = phase_one(scenario, snr_db, snapshots, rng, count)
    estimate, truth = first.estimate, first.drawn.incident
    return {
        **_errors(estimate.directions.reshape(count, -1), estimate.mean_snr, truth, scenario.group_size),
        "whole_error": misalignment(estimate.stacked(scenario.elements), truth),
        "snr_error": (estimate.mean_snr / energy(first.signal).mean(axis=-1) - 1) ** 2,
    }


def _joint(
    size: str, snapshots: int, snr_db: float, rng: np.random.Generator, count: int
) -> dict[str, Array]:
    scenario = scenario_of(size)
    drawn, budget = whitened_draw(scenario, snr_db, rng, count), snapshots * scenario.group_count
    settings = min(budget // 4, _MOST_PATTERNS)
    each, estimates = budget // settings, np.empty_like(drawn.incident)
    for trial, (channel, incident) in enumerate(zip(drawn.channel, drawn.incident, strict=True)):
        patterns = rng.choice([1 + 0j, -1], (settings, scenario.elements))
        covariances = draw_scatters(rng, (patterns * incident) @ channel.T, each) / each
        estimates[trial] = estimate_jointly(channel, patterns, covariances, each)[0]
    return {
        **_errors(estimates, energy(estimates) / scenario.elements, drawn.incident, scenario.group_size),
        "whole_error": misalignment(estimates, drawn.incident),
    }


def errors(runner: Runner) -> Experiment:
    """Each estimator at each size, number of snapshots and SNR."""
    rows: list[Row] = []
    lengths, levels = (_SNAPSHOTS[::3], _QUOTED_DB) if runner.quick else (_SNAPSHOTS, range(-10, 21, 5))
    for ((size, estimator), trials), snapshots, snr_db in product(_TRIALS.items(), lengths, levels):
        found = runner.trials(
            f"{estimator} estimate, {size}, T = {snapshots}, {snr_db} dB",
            partial(_joint if estimator == "joint" else _group_wise, size, snapshots, snr_db),
            max(trials // 4, 3) if runner.quick else trials,
            chunk=trials_at_once(scenario_of(size)),
        )
        row: Row = {"size": size, "estimator": estimator, "snapshots": snapshots, "snr_db": snr_db}
        for name in _LABELS:
            row |= mean_columns(name, found[name]) if name in found else columns(name, None, None, None)
        rows.append(row)
    figures = {
        f"fig2-{name.replace('_', '-')}": curve_figure(
            [row for row in rows if row[name] is not None],
            "snr_db",
            name,
            "snapshots",
            ("estimator", "size"),
            log_y=True,
            labels=_LABELS,
        )
        for name in _LABELS
    }
    return Experiment(
        "Fig. 2: channel and power errors", _TEXT, {"fig2-errors": rows}, figures, _claims(rows)
    )


def _claims(rows: list[Row]) -> list[Claim]:
    def quoted(name: str, size: str, snapshots: int, estimator: str = "group-wise") -> list[float]:
        match = {"size": size, "snapshots": snapshots, "estimator": estimator}
        return [column(rows, name, snr_db=level, **match)[0] for level in _QUOTED_DB]

    def falling(size: str) -> Claim:
        few, many = (quoted("group_error", size, snapshots) for snapshots in (40, 1000))
        ours = [quoted("group_error", size, each, "joint") for each in (40, 1000) if size == SMALL]
        holds = bool(np.all(np.diff([few, many]) < 0) and np.all(np.less(many, few)))
        return Claim(
            f"Channel error of a group at 0, 10, 20 dB ({size})",
            "falls with SNR and with T",
            f"T = 40: {listed(few)}. T = 1000: {listed(many)}",
            "T = 40: {}. T = 1000: {}".format(*map(listed, ours)) if ours else "",
            verdict(holds) + (", but stays near 1 − N/(L/G)" if many[-1] > 0.5 else ""),
        )

    whole, power = (quoted(name, SMALL, 1000) for name in ("whole_error", "power_error"))
    return [
        *map(falling, (SMALL, SQUARE, PAPER)),
        Claim(
            f"Error of the stacked channel at 0, 10, 20 dB ({SMALL}, T = 1000)",
            "eq. 14 estimates h",
            listed(whole),
            listed(quoted("whole_error", SMALL, 1000, "joint")),
            verdict(whole[-1] < 0.1),
        ),
        Claim(
            f"Relative MSE of the power at 0, 10, 20 dB ({SMALL}, T = 1000)",
            "eq. 13 estimates the transmit power",
            f"{listed(power)}; as the received SNR, {listed(quoted('snr_error', SMALL, 1000))}",
            listed(quoted("power_error", SMALL, 1000, "joint")),
            verdict(power[-1] < 0.1),
        ),
    ]
