"""The paper's scheme beside the others: the SNR that each needs, and the rate that each holds."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.methods import LIVE_SCHEMES
from rfsense.ris.sensing.listening import SNAPSHOTS_PER_ELEMENT, listen
from rfsense.ris.simulation.scenarios import TRANSMITTERS, Scenario, SimulatedLink
from rfsense.ris.simulation.sizing import size
from rfsense.ris.surfaces import Surface
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import columns, rate_columns
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.ris.common import column, listed

_ELEMENTS = (64, 512)
_SURFACES: dict[str, dict[str, Any]] = {
    "full": {"kind": "full"},
    "diagonal": {},
    "3 bits": {"bits": 3},
    "2 bits": {"bits": 2},
    "1 bit": {"bits": 1},
    "1 bit, 8 × 8": {"bits": 1, "rows": 8},
}
_PAPER, _DEFAULT = "group-wise", "beam-search"
_RATES = (0.1, 0.01)
_SNR_TEXT = """\
The SNR for Pd 0.9 at a false-alarm rate of 0.01, with 16 snapshots for each element in all, 8 antennas \
and groups of 8. The paper's scheme has all but one group switched off at any time. Stacked turns the \
whole surface on with the paper's estimate. The beam search never switches anything off, and tests every \
snapshot."""
_RATE_TEXT = """\
Each scheme runs snapshot by snapshot against a silent transmitter, through the interface that real \
hardware uses: 4 antennas, 8 elements, 32 snapshots, noise correlation 0.3."""


def _required(_: np.random.Generator, case: tuple[int, str, str, str, int]) -> dict[str, Any]:
    elements, transmitter, method, surface, seed = case
    scenario = Scenario(transmitter=transmitter, surface=Surface(**_SURFACES[surface]))
    snapshots = SNAPSHOTS_PER_ELEMENT * elements
    found = size(scenario, elements=elements, snapshots=snapshots, pd=0.9, pfa=0.01, method=method, seed=seed)
    return columns("required_snr_db", found.snr_db, *found.interval)


def required_snr(runner: Runner) -> Experiment:
    """Each scheme on the paper's surface, and the default on surfaces that can be bought."""
    methods = (_PAPER, _DEFAULT) if runner.quick else (_PAPER, "stacked", _DEFAULT, "known-channel")
    sizes = _ELEMENTS[:1] if runner.quick else _ELEMENTS
    cases = [*product(sizes, TRANSMITTERS, methods, ["full"])]
    if not runner.quick:
        cases += product(_ELEMENTS[:1], TRANSMITTERS, [_DEFAULT], list(_SURFACES)[1:])
    found = runner.map("required SNR", _required, [(*case, runner.seed) for case in cases])
    names = ("elements", "transmitter", "method", "surface")
    rows = [dict(zip(names, case, strict=True)) | dict(each) for case, each in zip(cases, found, strict=True)]
    claims = []
    for elements, transmitter in product(sizes, TRANSMITTERS):
        match = {"elements": elements, "transmitter": transmitter, "surface": "full"}
        (papers,), (ours,) = (
            column(rows, "required_snr_db", method=each, **match) for each in (_PAPER, _DEFAULT)
        )
        what = f"SNR for Pd 0.9 (L = {elements}, {transmitter} transmitter)"
        claims.append(
            Claim(
                what,
                "not stated",
                f"{papers:.1f} dB",
                f"{ours:.1f} dB",
                f"the default needs {papers - ours:.1f} dB less",
            )
        )
    full = [row | {"elements": str(row["elements"])} for row in rows if row["surface"] == "full"]
    figures = {"required-snr": curve_figure(full, "elements", "required_snr_db", "method", "transmitter")}
    return Experiment(
        "Doing better with the same snapshots", _SNR_TEXT, {"required-snr": rows}, figures, claims
    )


def _silent(method: str, rng: np.random.Generator, count: int) -> dict[str, Array]:
    def p_value() -> float:
        link = SimulatedLink(Scenario(antennas=4, elements=8, transmitter="line-of-sight"), None, rng)
        known: dict[str, Any] = {"noise": link.noise_covariance, "channel": link.channel}
        return listen(link, surface="full", snapshots=32, method=method, **known).strongest.p_value

    return {"p_value": np.array([p_value() for _ in range(count)])}


def false_alarms(runner: Runner) -> Experiment:
    """Adapting the surface to the noise must not raise the false-alarm rate."""
    trials = 300 if runner.quick else 10_000
    rows: list[Row] = []
    for method in LIVE_SCHEMES:
        found = runner.trials(f"false alarms of {method}", partial(_silent, method), trials, chunk=250)
        p_values = found["p_value"]
        rows += [
            {"method": method, "pfa": rate, **rate_columns("achieved", int(np.sum(p_values < rate)), trials)}
            for rate in _RATES
        ]
    held = all(
        row["achieved_low"] <= 1.1 * row["pfa"] and row["achieved_high"] >= 0.9 * row["pfa"] for row in rows
    )
    papers, ours = (listed(column(rows, "achieved", method=each), ".3g") for each in (_PAPER, _DEFAULT))
    outcome = f"{'every' if held else 'not every'} scheme's interval reaches within 10% of the request"
    claim = Claim("False-alarm rate when 0.1, 0.01 is asked for", "as asked", papers, ours, outcome)
    return Experiment("False alarms", _RATE_TEXT, {"false-alarms": rows}, claims=[claim])
