"""From batches of observations to detections and a verdict."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rfsense.core.checks import choose
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.noise.balance import CERTAIN, Balance, about_imbalance, equalise, is_less_coherent
from rfsense.noise.gain import follow_gain
from rfsense.ris.methods import DETECTORS
from rfsense.ris.sensing.detectors import basis_of, default_detector
from rfsense.ris.sensing.observation import Evidence, Observation, log_p_values
from rfsense.ris.sensing.result import Detection, SenseResult
from rfsense.stats.gram import congruence, powers
from rfsense.stats.rates import exceeds_chance
from rfsense.stats.registry import law

_FOLLOWED = (
    "the gain wanders in the noise reference, so it was followed in the recording; a weak transmitter that "
    "never stops would look the same. If the gain has been fixed since, use `method='energy'`"
)


def decide(
    observations: Iterable[Observation], method: str | None, pfa: float, blocks: int = 1
) -> SenseResult:
    """Run a detector over batches of tests, `blocks` to a capture."""
    statistics, energies, antennas = [], [], []
    for seen in observations:
        chosen = method or default_detector(seen.antennas)
        evidence = choose(chosen, DETECTORS, "method")(seen)
        statistics.append(np.array([part.statistic for part in evidence]))
        energies.append(seen.total)
        if chosen == "scaled-glrt" and seen.noise.baseline:
            antennas.append(_by_antenna(seen))
    statistic, total = np.concatenate(statistics, axis=1), np.concatenate(energies)
    baseline, snapshots, doubts = seen.noise.baseline, seen.groups * seen.snapshots, []

    def log_p_of(rows: Array) -> Array:
        return log_p_values([replace(part, statistic=row) for part, row in zip(evidence, rows, strict=True)])

    log_p, unjudged = log_p_of(statistic), total == 0
    if antennas and baseline:
        equalised, less_coherent, power = (np.concatenate(parts) for parts in zip(*antennas, strict=True))
        balance, flagged = Balance(power, snapshots, baseline), log_p.min(axis=0) < math.log(pfa)
        second = log_p_of(equalised.T)
        moved = balance.gains_moved(
            flagged & (second.min(axis=0) > np.maximum(log_p.min(axis=0), math.log(min(pfa, CERTAIN))))
        )
        statistic[:, moved], log_p[:, moved] = equalised.T[:, moved], second[:, moved]
        unjudged |= balance.has_fallen((log_p.min(axis=0) < math.log(pfa)) & less_coherent)
        doubts += about_imbalance(flagged & (log_p.min(axis=0) >= math.log(pfa)), pfa)
    elif method is None and baseline and baseline.wander and not unjudged.all():
        power = total / snapshots
        log_p = follow_gain(power, snapshots, baseline).log_p_values(power)[None]
        statistic = -log_p
        evidence = [Evidence(statistic[0], law("energy", n=1))]
        doubts.append(_FOLLOWED)
    log_p[:, unjudged] = 0
    if skipped := int(unjudged.sum()):
        doubts.append(
            f"{skipped:,} of {len(total):,} tests were not judged: they are zero, as after dropped samples, or "
            "a source of the noise is missing from them"
        )
    thresholds = [part.law.threshold(pfa * part.share) for part in evidence]
    stronger, least = log_p.argmin(axis=0), log_p.min(axis=0)

    def describe(test: int) -> Detection:
        part = stronger[test]
        return Detection(
            *divmod(test, blocks), float(statistic[part, test]), thresholds[part], math.exp(least[test])
        )

    detections = [describe(test) for test in np.flatnonzero(least < math.log(pfa)).tolist()]
    detected = exceeds_chance([each.p_value for each in detections], len(least), pfa)
    return SenseResult(
        source=None,
        method=chosen,
        basis=basis_of(evidence, seen),
        pfa=pfa,
        tests=len(least),
        detections=detections,
        status=Status.of(detected, conclusive=not doubts),
        detected=detected,
        strongest=describe(int(least.argmin())),
        antennas=seen.antennas,
        groups=seen.groups,
        snapshots=snapshots,
        directed=seen.combiners is not None and DETECTORS[chosen].directed,
        skipped=skipped,
        log_p_values=least,
        warnings=(*_warnings(seen, len(least)), *doubts),
    )


def _by_antenna(seen: Observation) -> tuple[Array, Array, Array]:
    """Each test's statistics with the antennas' gains equalised, whether it lost coherence, and its powers."""
    noise = seen.noise
    matrices = congruence(np.linalg.inv(noise.whitener), seen.scatters)
    together = matrices.sum(axis=-3)
    equalised = replace(seen, scatters=congruence(noise.whitener, equalise(matrices, noise.covariance)))
    return (
        np.transpose([part.statistic for part in DETECTORS["scaled-glrt"](equalised)]),
        is_less_coherent(together, noise.covariance, seen.independent),
        powers(together) / powers(noise.covariance) / (seen.groups * seen.snapshots),
    )


def _warnings(seen: Observation, tests: int) -> tuple[str, ...]:
    warnings = list(seen.noise.warnings)
    if seen.antennas == 1:
        warnings.append("with one antenna, a rise in gain since the noise was measured counts as a detection")
    if seen.noise.snapshots and seen.noise.snapshots < seen.independent:
        together = ", and the false alarms of tests that share it come together" * (tests > 1)
        warnings.append(f"the noise reference is shorter than one test, which costs sensitivity{together}")
    return tuple(warnings)
