"""The default's tests, which share the false-alarm rate.

The coherence test holds its rate in any texture, and is the most sensitive to a lone point target. But it asks
what *share* of a cell lies along one steering vector, so a second target, or a spread one, hides from it at any
strength. Two power tests stand beside it: one on the adaptive filters' outputs, and one on a Hann-windowed FFT.
In long blocks a fourth follows a wandering Doppler.
"""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.pipeline import ridges
from rfsense.radar.pipeline.beams import Beams, Grid
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.power_test import (
    FEW_PULSES,
    clutter_rows,
    levels,
    power_evidence,
    range_sidelobes,
    with_steady_cells_exposed,
)
from rfsense.radar.pipeline.scoring import Scores
from rfsense.radar.pipeline.targets import Witness
from rfsense.radar.pipeline.tones import residual_levels
from rfsense.stats.calibration import fit_pareto, is_uneven

#: Each test's share of the rate. They add up to more than 1, as the tests often pass together.
_COHERENCE_SHARE, _POWER_SHARE, _RIDGE_SHARE = 0.88, 0.13, 0.2
#: A row whose median rises this much more than the quietest row's, since training, holds a steady signal.
_STEADY_GAIN = 4.0
#: Glitches are looked for in the cells with more evidence than this.
_NOTABLE = 6.0
#: Among at least so many pulses, one with this share of the energy is an impulse.
_PULSES_PER_IMPULSE, _IMPULSE_SHARE = 5, 0.65
#: A cell that is more coherent than one in this many is left out of the power tests' tails.
_RARELY = 1e4
#: A power is on the flank of its cell's clutter if it has a far stronger one within this many steps of the grid.
_FLANK_STEPS = 5
#: A cell is odd if noise gives its power to one in this many.
_ODDLY = 300


@dataclass(frozen=True)
class Verdict:
    """One test's ``(steering vectors, cells)`` evidence, after its share, with the `power` and `snr` behind it."""

    evidence: Array
    power: Array | None = None
    snr: Array | None = None
    is_tapered: bool = False
    is_spiky: bool = False

    def witness(self, flat: Array, threshold: float) -> Witness:
        """Its view of the tests with these flat indices."""
        power, snr = (None if each is None else each.take(flat) for each in (self.power, self.snr))
        return Witness(self.evidence.take(flat) > threshold, power, snr, self.is_tapered)


@dataclass(frozen=True)
class Combination:
    """Every test's verdict on a segment, and any lines that were followed."""

    verdicts: list[Verdict]
    lines: ridges.Ridges | None = None

    @property
    def tapered(self) -> tuple[Array, Array] | None:
        """The windowed FFT's power and SNR."""
        found = (each for each in self.verdicts if each.is_tapered)
        return next(
            ((each.power, each.snr) for each in found if each.power is not None and each.snr is not None),
            None,
        )

    @property
    def evidence(self) -> Array:
        """Each steering vector's best."""
        best = np.maximum(self.verdicts[0].evidence, 0)
        for verdict in self.verdicts[1:]:
            np.maximum(best, verdict.evidence, out=best)
        return np.asarray(best)


def combine(plan: Plan, scores: Scores, samples: Array, training: Array | None) -> Combination:
    """Put the other tests of ``(lines, cells, pulses, antennas)`` `samples` beside their coherence `scores`."""
    beams, live = plan.beams, np.asarray(scores.found.valid.all(axis=(0, 1)))
    signal = scores.found.signal.reshape(beams.tested.size, -1)
    coherence = Verdict(
        scores.evidence.reshape(signal.shape) + np.float32(np.log(_COHERENCE_SHARE)), signal, signal
    )
    if not live.any():
        return Combination([coherence])
    tapered = _tapered_power(samples, beams)
    ordinary = live & (coherence.evidence.max(axis=0) < np.log(_RARELY * len(signal)))
    if not plan.along_time:
        ordinary &= ~range_sidelobes(tapered)
    ordinary = ordinary if 2 * ordinary.sum() > live.sum() else live
    usual = tapered.compress(ordinary, axis=1)
    test = _PowerTest(
        plan, samples.shape[1], live, ordinary, is_uneven(usual), clutter_rows(usual, beams.grid.shape)
    )
    trained = None, None
    if scores.trained is not None and training is not None and plan.along_time:
        trained = beams.on_grid(np.nan_to_num(scores.trained.signal)), _tapered_power(training, beams)  # type: ignore[assignment]
    powers = [
        test.judge(beams.on_grid(scores.found.signal), trained[0]),
        test.judge(tapered, trained[1], is_tapered=True),
    ]
    _discount_glitches(powers, samples, beams)
    lines = _follow_lines(samples, training, beams)
    if lines is None:
        return Combination([coherence, *powers])
    # A cell's one line stands for all of its steering vectors.
    lines = replace(lines, evidence=live * (lines.evidence + np.log(_RIDGE_SHARE * len(signal))))
    evidence = np.zeros_like(coherence.evidence)
    evidence[
        np.round((lines.doppler + 0.5) * len(signal)).astype(int) % len(signal), np.arange(len(live))
    ] = lines.evidence
    return Combination([coherence, *powers, Verdict(evidence)], lines)


def _tapered_power(samples: Array, beams: Beams) -> Array:
    """``(points of the grid, cells)`` of a Hann-windowed FFT, at any scale."""
    blocks = samples.reshape(-1, *samples.shape[2:])
    scale = np.abs(blocks[:: 1 + len(blocks) // 1024]).max() or np.abs(blocks).max()
    blocks = beams.without_interferers(blocks / scale).astype(np.complex64, copy=False)
    power = np.abs(Grid(beams.grid.live, beams.grid.aperture, is_tapered=True).transform(blocks))
    return np.asarray(np.square(power, out=power))


@dataclass(frozen=True)
class _PowerTest:
    """Tests the `live` cells, in lines of `length`. The tail is fitted to the `ordinary` ones."""

    plan: Plan
    length: int
    live: Array
    ordinary: Array
    is_uneven: bool
    in_clutter: Array

    def judge(self, power: Array, trained: Array | None, is_tapered: bool = False) -> Verdict:
        """Test ``(points of the grid, cells)``; rows with a steady signal against a training recording's power."""
        grid, guard, live = self.plan.beams.grid.shape, self.plan.window.guard_cells + 1, self.live
        if not live.all():
            power = np.where(live, power, np.median(power[:, live], axis=1, keepdims=True))
        level, variance = levels(power, self.length, guard)
        if is_tapered and self.plan.along_time:
            level = with_steady_cells_exposed(level, power, self.length)
        ratio = power / level
        plain = power_evidence(ratio, variance, grid)
        tail = fit_pareto(plain.compress(self.ordinary, axis=1), self.is_uneven, self.in_clutter)
        evidence, is_spiky = tail.correct(plain), bool(tail.shape.all())
        if is_tapered and is_spiky:
            self._spare_noise_rows(evidence, plain, power)
        if trained is not None:
            usual, least = levels(trained, self.length, guard, is_local=False)
            gains = levels(power, self.length, guard, is_local=False)[0] / usual
            if (steady := gains[:, 0] > _STEADY_GAIN * gains.min()).any():
                since = power / (gains.min() * usual)
                then = fit_pareto(
                    power_evidence(trained / usual, least, grid), is_uneven(trained), self.in_clutter
                )
                ratio[steady] = since[steady]
                evidence[steady] = then.correct(power_evidence(since, least, grid))[steady]
        evidence += np.float32(np.log(_POWER_SHARE))
        evidence[:, ~live] = 0
        tested = self.plan.beams.tested.ravel()
        rows = tested if len(tested) < len(power) else slice(None)
        return Verdict(evidence[rows], power[rows], ratio[rows], is_tapered, is_spiky)

    def _spare_noise_rows(self, evidence: Array, plain: Array, power: Array) -> None:
        """Give the `plain` law back to peaks at the Dopplers that the window keeps free of the spiky clutter."""
        clear = np.flatnonzero(~self.in_clutter)
        if not len(clear) or is_uneven(power[clear].compress(self.ordinary, axis=1)):
            return
        if fit_pareto(plain[clear].compress(self.ordinary, axis=1)).shape.any():
            return
        row, cell = np.nonzero(plain[clear] > _NOTABLE)
        row, reach = clear[row], np.c_[-_FLANK_STEPS : _FLANK_STEPS + 1] * self.plan.beams.grid.shape[1]
        is_peak = 2 * power[row, cell] > power[(row + reach) % len(power), cell].max(axis=0)
        # Real clutter throws echoes to any Doppler where it is strongest, which targets have no reason to favour.
        strength = power[self.in_clutter].sum(axis=0)
        is_strong = strength > np.median(strength)
        odd = is_strong[np.unique(cell[is_peak & (plain[row, cell] > np.log(_ODDLY * len(clear)))])]
        if 2 * odd.sum() - len(odd) > 1.5 * np.sqrt(len(odd)):
            return
        evidence[row[is_peak], cell[is_peak]] = plain[row[is_peak], cell[is_peak]]


def _discount_glitches(verdicts: list[Verdict], samples: Array, beams: Beams) -> None:
    """Take back the power tests' evidence for impulses and, in short blocks of spiky clutter, for noise bursts."""
    pulses = samples.shape[2]
    cells = np.flatnonzero(np.max([each.evidence.max(axis=0) for each in verdicts], axis=0) > _NOTABLE)
    if not len(cells) or pulses < _PULSES_PER_IMPULSE:
        return
    energy = np.sum(np.abs(samples.reshape(-1, *samples.shape[2:])[cells], dtype=float) ** 2, axis=2)
    impulses = cells[energy.max(axis=1) > _IMPULSE_SHARE * energy.sum(axis=1)]
    for verdict in verdicts:
        verdict.evidence[:, impulses] = np.minimum(verdict.evidence[:, impulses], _NOTABLE)
    if pulses > FEW_PULSES or not _is_plain_series(beams) or not any(each.is_spiky for each in verdicts):
        return
    level, freedom = residual_levels(samples.reshape(-1, samples.shape[2]), cells)
    for verdict in verdicts:
        assert verdict.snr is not None
        supported = freedom * np.log1p(verdict.snr[:, cells] / np.maximum(level * freedom, 1e-9))
        verdict.evidence[:, cells] = np.minimum(verdict.evidence[:, cells], np.maximum(supported, _NOTABLE))


def _follow_lines(samples: Array, training: Array | None, beams: Beams) -> ridges.Ridges | None:
    if not _is_plain_series(beams) or samples.shape[2] < ridges.FEWEST_PULSES:
        return None
    blocks, reference = (
        None if each is None else each.reshape(-1, each.shape[2]) for each in (samples, training)
    )
    assert blocks is not None
    if len(blocks if reference is None else reference) < ridges.FEWEST_CELLS:
        return None
    return ridges.find_ridges(blocks, reference)


def _is_plain_series(beams: Beams) -> bool:
    """Whether a block is evenly spaced pulses of one antenna, with no interferer to ignore."""
    return beams.grid.live.shape[1] == 1 and bool(beams.grid.live.all()) and not beams.interferers
