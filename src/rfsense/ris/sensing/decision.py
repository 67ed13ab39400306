"""From batches of observations to detections and a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from rfsense.core.checks import choose
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.noise.balance import CERTAIN, Balance, about_imbalance, equalise, is_less_coherent
from rfsense.noise.diagnostics import about_skipped
from rfsense.noise.gain import Baseline, follow_gain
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


@dataclass
class _Tests:
    """Every test's statistics and ln p-values, ``(parts, tests)``, under the laws of each part of `evidence`."""

    evidence: list[Evidence]
    statistics: Array
    unjudged: Array
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.log_p = self.log_p_of(self.statistics)

    def log_p_of(self, statistics: Array) -> Array:
        """The ln p-values of other statistics under the same laws."""
        pairs = zip(self.evidence, statistics, strict=True)
        return log_p_values([replace(part, statistic=row) for part, row in pairs])

    def flagged(self, pfa: float) -> Array:
        """Which tests pass in some part."""
        return np.asarray(self.log_p.min(axis=0) < math.log(pfa))


def decide(
    observations: Iterable[Observation], method: str | None, pfa: float, blocks: int = 1
) -> SenseResult:
    """Run a detector over batches of tests, `blocks` to a capture."""
    statistics, energies, by_antenna = [], [], []
    for seen in observations:
        chosen = method or default_detector(seen.antennas)
        evidence = choose(chosen, DETECTORS, "method")(seen)
        statistics.append(np.array([part.statistic for part in evidence]))
        energies.append(seen.total)
        if chosen == "scaled-glrt" and seen.noise.baseline:
            by_antenna.append(_by_antenna(seen))
    total, baseline, snapshots = np.concatenate(energies), seen.noise.baseline, seen.groups * seen.snapshots
    tests = _Tests(evidence, np.concatenate(statistics, axis=1), unjudged=total == 0)
    if baseline and by_antenna:
        equalised, less_coherent, power = (np.concatenate(parts) for parts in zip(*by_antenna, strict=True))
        _allow_for_imbalance(tests, Balance(power, snapshots, baseline), equalised.T, less_coherent, pfa)
    elif baseline and baseline.wander and method is None and total.any():
        tests = _follow_wander(total / snapshots, snapshots, baseline)
    tests.log_p[:, tests.unjudged] = 0
    return _result(tests, seen, chosen, pfa, blocks)


def _allow_for_imbalance(
    tests: _Tests, balance: Balance, equalised: Array, less_coherent: Array, pfa: float
) -> None:
    """Take the `equalised` statistics where only the antennas' gains have moved, as `spectrum.sense` does."""
    flagged, log_p = tests.flagged(pfa), tests.log_p_of(equalised)
    is_milder = log_p.min(axis=0) > np.maximum(tests.log_p.min(axis=0), math.log(min(pfa, CERTAIN)))
    moved = balance.gains_moved(flagged & is_milder)
    tests.statistics[:, moved], tests.log_p[:, moved] = equalised[:, moved], log_p[:, moved]
    tests.unjudged |= balance.has_fallen(tests.flagged(pfa) & less_coherent)
    tests.doubts += about_imbalance(flagged & ~tests.flagged(pfa), pfa)


def _follow_wander(power: Array, snapshots: int, baseline: Baseline) -> _Tests:
    """One antenna's tests against a floor that follows the gain. The statistic is −ln p."""
    statistic = -follow_gain(power, snapshots, baseline).log_p_values(power)
    return _Tests([Evidence(statistic, law("energy", n=1))], statistic[None], power == 0, [_FOLLOWED])


def _result(tests: _Tests, seen: Observation, method: str, pfa: float, blocks: int) -> SenseResult:
    """`seen` is any of the batches, for the sizes that they share."""
    thresholds = [part.law.threshold(pfa * part.share) for part in tests.evidence]
    stronger, least = tests.log_p.argmin(axis=0), tests.log_p.min(axis=0)

    def describe(test: int) -> Detection:
        part = stronger[test]
        statistic = float(tests.statistics[part, test])
        return Detection(*divmod(test, blocks), statistic, thresholds[part], math.exp(least[test]))

    detections = [describe(test) for test in np.flatnonzero(tests.flagged(pfa)).tolist()]
    detected = exceeds_chance([each.p_value for each in detections], len(least), pfa)
    skipped = int(tests.unjudged.sum())
    doubts = [*tests.doubts, *about_skipped(skipped, len(least), "tests")]
    return SenseResult(
        source=None,
        method=method,
        basis=basis_of(tests.evidence, seen),
        pfa=pfa,
        tests=len(least),
        detections=detections,
        status=Status.of(detected, conclusive=not doubts),
        detected=detected,
        strongest=describe(int(least.argmin())),
        antennas=seen.antennas,
        groups=seen.groups,
        snapshots=seen.groups * seen.snapshots,
        directed=seen.combiners is not None and DETECTORS[method].directed,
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
        together = ", and the false alarms of tests that share it come together" if tests > 1 else ""
        warnings.append(f"the noise reference is shorter than one test, which costs sensitivity{together}")
    return tuple(warnings)
