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
from rfsense.radar.pipeline.beams import Beams
from rfsense.radar.pipeline.clutter_map import ClutterMap
from rfsense.radar.pipeline.edges import level_by_strength
from rfsense.radar.pipeline.plan import Plan
from rfsense.radar.pipeline.power_test import (
    FEW_PULSES,
    broad_levels,
    broad_variance,
    clutter_rows,
    filled_in,
    gaussian_evidence,
    levels,
    over_own_level,
)
from rfsense.radar.pipeline.scoring import Scores
from rfsense.radar.pipeline.targets import FilterOutputs
from rfsense.radar.pipeline.tones import residual_levels
from rfsense.stats.calibration import fit_spiky_tail, has_spikes, is_uneven, texture_bound

#: Each test's share of the rate. They add up to more than 1, as the tests often pass together.
_COHERENCE_SHARE, _POWER_SHARE, _RIDGE_SHARE = 0.88, 0.13, 0.2
#: A row whose median rises this much more than the quietest row's, since training, holds a steady signal.
_STEADY_GAIN = 4.0
#: Glitches are looked for in the cells with more evidence than this.
_NOTABLE = 6.0
#: Among at least so many pulses, energy that lies in effectively so few of them, or this share, is impulses.
_PULSES_PER_IMPULSE, _FEW_PULSES, _FEW_SHARE = 5, 2.2, 0.18
#: A cell that is more coherent than one in this many is left out of the power tests' tails.
_RARELY = 1e4
#: A power is on the flank of its cell's clutter if it has a far stronger one within this many steps of the grid.
_FLANK_STEPS = 5
#: Clutter that the training cells lack leaks through every adaptive filter, whose level then has this variance.
_MISFIT = 0.25
#: A cell is odd if noise gives its power to one in this many.
_ODDLY = 300


@dataclass(frozen=True)
class BankScores:
    """One test's ``(steering vectors, cells)`` evidence, after its share, with the `power` and `snr` behind it."""

    evidence: Array
    power: Array
    snr: Array
    is_tapered: bool = False
    is_spiky: bool = False

    def outputs(self, tests: Array, threshold: float) -> FilterOutputs:
        """Its outputs at the tests with these flat indices."""
        power, snr = self.power.take(tests).astype(float), self.snr.take(tests)
        return FilterOutputs(self.evidence.take(tests) > threshold, power, snr, self.is_tapered)


@dataclass(frozen=True)
class Combination:
    """The scores of the three filter banks on a segment, and any `lines` that were followed, with their evidence."""

    coherence: BankScores
    adaptive: BankScores
    windowed: BankScores
    lines: ridges.Ridges | None = None
    line_evidence: Array | None = None

    @property
    def banks(self) -> tuple[BankScores, ...]:
        return self.coherence, self.adaptive, self.windowed

    @property
    def evidence(self) -> Array:
        """Each steering vector's best."""
        best = np.maximum(self.coherence.evidence, 0)
        for other in (self.adaptive.evidence, self.windowed.evidence, self.line_evidence):
            if other is not None:
                np.maximum(best, other, out=best)
        return np.asarray(best)


def combine(plan: Plan, scores: Scores, clutter: ClutterMap, training: ClutterMap | None) -> Combination:
    """Put the other tests beside the coherence `scores` of the cells in `clutter`, of which some must be valid."""
    beams, live = plan.beams, np.asarray(scores.found.valid.all(axis=(0, 1)))
    signal = scores.found.signal.reshape(beams.tested.size, -1)
    evidence = scores.evidence.reshape(signal.shape) + np.float32(np.log(_COHERENCE_SHARE))
    coherence = BankScores(evidence, signal, signal)

    ordinary = live & clutter.usual & (evidence.max(axis=0) < np.log(_RARELY * len(signal)))
    ordinary = ordinary if 2 * ordinary.sum() > live.sum() else live
    regions = [_Region.of(clutter, cells, ordinary & cells) for cells in clutter.regions(ordinary)]
    test = _PowerTest(plan, clutter, live, regions)
    trained_adaptive = trained_windowed = None
    if scores.trained is not None and training is not None and plan.along_time:
        trained_adaptive, trained_windowed = (
            beams.on_grid(np.nan_to_num(scores.trained.signal)),
            training.power,
        )
    power = filled_in(beams.on_grid(scores.found.signal), live)
    level, variance = levels(power, clutter.length, plan.window, plan.along_time)
    variance = variance + np.float32(_MISFIT) * clutter.changes.max(axis=0)
    adaptive = test.score(power, level, variance, trained_adaptive)
    windowed = test.score(clutter.power, *clutter.levels, trained_windowed, is_tapered=True)
    _discount_glitches([adaptive, windowed], clutter.blocks, beams)

    lines = _follow_lines(clutter.blocks, training.blocks if training else None, beams)
    if lines is None:
        return Combination(coherence, adaptive, windowed)
    # A cell's one line stands for all of its steering vectors.
    lines = replace(lines, evidence=live * (lines.evidence + np.log(_RIDGE_SHARE * len(signal))))
    rows = np.round((lines.doppler + 0.5) * len(signal)).astype(int) % len(signal)
    line_evidence = np.zeros_like(evidence)
    line_evidence[rows, np.arange(len(live))] = lines.evidence
    return Combination(coherence, adaptive, windowed, lines, line_evidence)


@dataclass(frozen=True)
class _Region:
    """Some `cells` that share a tail, and what the `ordinary` ones among them show of it."""

    cells: Array
    ordinary: Array
    in_clutter: Array
    texture: float
    is_uneven: bool

    @classmethod
    def of(cls, clutter: ClutterMap, cells: Array, ordinary: Array) -> "_Region":
        usual = clutter.power.compress(ordinary, axis=1)
        in_clutter = clutter_rows(broad_levels(usual), clutter.grid, usual.shape[1])
        texture = texture_bound(clutter.blocks[ordinary]) if in_clutter.any() else 0.0
        return cls(cells, ordinary, in_clutter, texture, is_uneven(usual))

    def evidence(self, height: Array, variance: Array, plain: Array) -> tuple[Array, bool]:
        """−ln p of the powers over their levels, which is `plain` in noise; and whether the clutter is spiky."""
        if self.is_uneven or np.isinf(self.texture) or has_spikes(plain.compress(self.ordinary, axis=1)):
            tail = fit_spiky_tail(height.compress(self.ordinary, axis=1))
            return np.minimum(tail.correct(height), plain), True
        return gaussian_evidence(
            height, variance + np.float32(self.texture) * self.in_clutter[:, None]
        ), False

    def restore_noise_rows(self, evidence: Array, plain: Array, power: Array, angles: int) -> None:
        """Use the `plain` law for peaks at the Dopplers that the window keeps free of the spiky clutter."""
        clear = np.flatnonzero(~self.in_clutter)
        if not len(clear) or is_uneven(power[clear].compress(self.ordinary, axis=1)):
            return
        if has_spikes(plain[clear].compress(self.ordinary, axis=1)):
            return
        row, cell = np.nonzero((plain[clear] > _NOTABLE) & self.cells)
        row, reach = clear[row], np.c_[-_FLANK_STEPS : _FLANK_STEPS + 1] * angles
        is_peak = 2 * power[row, cell] > power[(row + reach) % len(power), cell].max(axis=0)
        # Real clutter throws echoes to any Doppler where it is strongest, which targets have no reason to favour.
        strength = power[self.in_clutter].sum(axis=0)
        is_strong = strength > np.median(strength)
        odd = is_strong[np.unique(cell[is_peak & (plain[row, cell] > np.log(_ODDLY * len(clear)))])]
        if 2 * odd.sum() - len(odd) > 1.5 * np.sqrt(len(odd)):
            return
        evidence[row[is_peak], cell[is_peak]] = plain[row[is_peak], cell[is_peak]]


@dataclass(frozen=True)
class _PowerTest:
    plan: Plan
    clutter: ClutterMap
    live: Array
    regions: list[_Region]

    def score(
        self, power: Array, level: Array, variance: Array, trained: Array | None, is_tapered: bool = False
    ) -> BankScores:
        """Test ``(points of the grid, cells)``; rows with a steady signal against a training recording's power."""
        grid, live = self.plan.beams.grid.shape, self.live
        ratio = power / level
        height = over_own_level(power, level, grid)
        plain = gaussian_evidence(height, variance)
        evidence, is_spiky = np.empty_like(plain), False
        for region in self.regions:
            found, has_tail = region.evidence(height, variance, plain)
            if has_tail and is_tapered:
                region.restore_noise_rows(found, plain, power, grid[1])
            np.copyto(evidence, found, where=region.cells)
            is_spiky |= has_tail
        if is_tapered:
            lobes = self.clutter.echoes.main_lobes(grid)
            spread = np.broadcast_to(variance, ratio.shape)[lobes]
            evidence[lobes] = plain[lobes] = gaussian_evidence(ratio[lobes], spread)
        if likeness := self.clutter.likeness():
            level_by_strength(plain, likeness, _NOTABLE)
            np.minimum(evidence, plain, out=evidence)
        if trained is not None:
            _score_steady_rows(evidence, ratio, power, trained, grid)
        evidence += np.float32(np.log(_POWER_SHARE))
        evidence[:, ~live] = 0
        tested = self.plan.beams.tested.ravel()
        rows = tested if len(tested) < len(power) else slice(None)
        return BankScores(evidence[rows], power[rows], ratio[rows], is_tapered, is_spiky)


def _score_steady_rows(
    evidence: Array, ratio: Array, power: Array, trained: Array, grid: tuple[int, int]
) -> None:
    """In the rows that hold a steady signal, set `evidence` and `ratio` by the level of the `trained` powers."""
    usual = broad_levels(trained)
    gains = broad_levels(power) / usual
    steady = gains[:, 0] > _STEADY_GAIN * gains.min()
    if not steady.any():
        return
    level = gains.min() * usual
    height, tail = over_own_level(power, level, grid), fit_spiky_tail(over_own_level(trained, usual, grid))
    plain = gaussian_evidence(height, broad_variance(trained.shape[1]))
    ratio[steady] = (power / level)[steady]
    evidence[steady] = np.minimum(tail.correct(height), plain)[steady]


def _discount_glitches(banks: list[BankScores], blocks: Array, beams: Beams) -> None:
    """Take back the power tests' evidence for impulses and, in short blocks of spiky clutter, for noise bursts."""
    pulses = blocks.shape[1]
    cells = np.flatnonzero(np.max([each.evidence.max(axis=0) for each in banks], axis=0) > _NOTABLE)
    if not len(cells) or pulses < _PULSES_PER_IMPULSE:
        return
    energy = np.sum(np.abs(blocks[cells], dtype=float) ** 2, axis=2)
    effective_pulses = energy.sum(axis=1) ** 2 / np.sum(energy**2, axis=1)
    impulses = cells[effective_pulses < max(_FEW_PULSES, _FEW_SHARE * pulses)]
    for bank in banks:
        bank.evidence[:, impulses] = np.minimum(bank.evidence[:, impulses], _NOTABLE)
    if pulses > FEW_PULSES or not _is_plain_series(beams) or not any(each.is_spiky for each in banks):
        return
    level, freedom = residual_levels(blocks[..., 0], cells)
    for bank in banks:
        supported = freedom * np.log1p(bank.snr[:, cells] / np.maximum(level * freedom, 1e-9))
        bank.evidence[:, cells] = np.minimum(bank.evidence[:, cells], np.maximum(supported, _NOTABLE))


def _follow_lines(blocks: Array, training: Array | None, beams: Beams) -> ridges.Ridges | None:
    if not _is_plain_series(beams) or blocks.shape[1] < ridges.FEWEST_PULSES:
        return None
    if len(blocks if training is None else training) < ridges.FEWEST_CELLS:
        return None
    return ridges.find_ridges(blocks[..., 0], None if training is None else training[..., 0])


def _is_plain_series(beams: Beams) -> bool:
    """Whether a block is evenly spaced pulses of one antenna, with no interferer to ignore."""
    return beams.grid.live.shape[1] == 1 and bool(beams.grid.live.all()) and not beams.interferers
