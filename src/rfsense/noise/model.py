"""What the noise looks like, learnt from blocks that are mostly noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.blocks import check_alive
from rfsense.noise.colour import Colour, JointColour, has_usual_spectrum, learn_colour, learn_joint_colour
from rfsense.noise.floor import FEWEST_TO_SORT, fit_floor, quiet_blocks, significant
from rfsense.noise.gain import Baseline, measure_baseline
from rfsense.noise.impulses import blank, is_impulsive
from rfsense.stats.covariance import energy, invert_root
from rfsense.stats.gram import coherence, congruence, eigenvalues, gram, powers

_OUTLIER = 3e-4
_CORE_SHARE = 0.08
_CORE_BLOCKS = 8
_ROUNDS = 4
_WORTH_JOINT = 0.1  # the joint filter is slower, so it must predict this share more of the power
_SINGLE_PRECISION_CONDITION = 1e3


@dataclass(frozen=True)
class Noise:
    """A filter in time and a covariance across antennas, from `snapshots` snapshots in the blocks `kept`.

    `widening` is how much more the whitened blocks vary than white Gaussian noise does: a block of M
    snapshots counts as M / widening. A `joint` filter takes the place of `colour`. If the noise has impulses,
    `blanker` is the whitener across antennas after which they are blanked.
    """

    colour: Colour
    covariance: Array
    snapshots: int
    widening: float
    kept: Array
    joint: JointColour | None = None
    blanker: Array | None = None

    def filtered(self, blocks: Array) -> Array:
        """The blocks whitened in time, and without impulses if the noise has them."""
        white = (self.joint or self.colour).whiten(blocks)
        return white if self.blanker is None else blank(white, self.blanker)

    def gram(self, blocks: Array) -> Array:
        """The Gram matrix of each block, after filtering in time."""
        white = self.filtered(blocks)
        return np.asarray(gram(white.astype(complex, copy=False) if self._needs_double else white))

    @cached_property
    def whitener(self) -> Array:
        """W, with W · covariance · Wᴴ = I."""
        return _whitener(self.covariance)

    @cached_property
    def _needs_double(self) -> bool:
        return needs_double(self.covariance)

    def relative_power(self, matrices: Array) -> Array:
        """Each antenna's energy in the results of `gram`, over its noise power."""
        return np.asarray(powers(matrices) / powers(self.covariance))


def needs_double(covariance: Array) -> bool:
    """Whether whitening would magnify the rounding of single-precision sums until it mattered."""
    values = eigenvalues(coherence(covariance))
    return bool(values[-1] > _SINGLE_PRECISION_CONDITION * values[0])


def whitened_gram(blocks: Array, covariance: Array) -> Array:
    """The Gram matrix of each block, after whitening across antennas."""
    matrices = gram(blocks.astype(complex, copy=False) if needs_double(covariance) else blocks)
    return np.asarray(congruence(_whitener(covariance), matrices))


def learn_noise(blocks: Array, *, in_time: bool) -> Noise:
    """Learn from the blocks that look like noise, leaving out bursts. `in_time` also whitens in time."""
    _, antennas, length = blocks.shape
    check_alive(blocks)
    power = powers(gram(blocks))
    # Antennas count alike, whatever their gains, but their noise may be all in common.
    total = (power / power.mean(axis=0)).sum(axis=1) if antennas > 1 else power[:, 0]
    kept = quiet_blocks(total, length)
    if in_time and antennas == 1:  # automatic gain control hides a signal's power, but not its spectrum
        usual = has_usual_spectrum(blocks[:, 0], kept)
        blocks, kept = blocks * usual[:, None, None], kept & usual
    colour = Colour(np.ones((antennas, 1, 1)))
    for _ in range(1 + in_time):  # the filter is fitted again without the signals that it brought out
        before = kept
        if in_time:
            check_alive(blocks[kept])
            colour = learn_colour(blocks[kept])
        noise = _fit(colour.whiten(blocks), colour)
        kept = noise.kept
        if np.mean(kept != before) < _OUTLIER * 10:
            break
    return noise


def learn_reference(pieces: Array) -> tuple[Noise, Baseline]:
    """All that blocks of a noise recording show: colour, covariance, impulses, and how the gain wanders."""
    noise = refine_noise(pieces, learn_noise(pieces, in_time=True), noise_only=True)
    length = pieces.shape[-1]
    each = [
        measure_baseline(power, length, noise.widening, noise.snapshots)
        for power in noise.relative_power(noise.gram(pieces)).T / length
    ]
    return noise, max(each, key=lambda baseline: baseline.wander)


def refine_noise(blocks: Array, noise: Noise, *, noise_only: bool) -> Noise:
    """Add a joint filter if it predicts the blocks better and, if they are `noise_only`, a blanker."""
    antennas = blocks.shape[1]
    if antennas > 1 and (joint := learn_joint_colour(blocks[noise.kept])):
        gain = np.linalg.slogdet(noise.covariance)[1] - np.linalg.slogdet(joint.innovation)[1]
        if gain > _WORTH_JOINT * antennas:
            noise = replace(_fit(joint.whiten(blocks), noise.colour), joint=joint)
    if noise_only:
        whitener = noise.whitener
        white = noise.filtered(blocks)
        if is_impulsive(whitener.astype(blocks.dtype) @ white):
            return replace(_fit(blank(white, whitener), noise.colour), joint=noise.joint, blanker=whitener)
    return noise


def _fit(white: Array, colour: Colour) -> Noise:
    """The noise among blocks that have been filtered in time."""
    _, antennas, length = white.shape
    matrices = gram(white.astype(complex)) / length
    if antennas == 1:
        floor = fit_floor(matrices[:, 0, 0].real, length)
        kept, widening = floor.kept, floor.widening
    else:
        kept, widening = _fit_shape(matrices, length)
    return Noise(colour, matrices[kept].mean(axis=0), int(kept.sum()) * length, widening, kept)


def _weakest_level(values: Array) -> float:
    """A typical block's smallest eigenvalue. A block that is below it in every direction has lost gain."""
    return float(np.median(values[:, 0]))


def _whitener(covariance: Array) -> Array:
    root = invert_root(covariance)
    if np.isnan(root).any():
        raise InputError(
            "the noise covariance is singular: antennas repeat each other, or there is no noise, or "
            "the noise is too short for so many antennas; leave duplicates out, or give more noise"
        )
    return np.asarray(root)


def _fit_shape(matrices: Array, length: int) -> tuple[Array, float]:
    """Which blocks' covariances have the shape of the quietest, and how widely they scatter about it."""
    n = matrices.shape[-1]

    def whitened(chosen: Array) -> Array:
        return np.asarray(congruence(_whitener(matrices[chosen].mean(axis=0)), matrices))

    total = powers(matrices) @ (1 / powers(matrices).mean(axis=0))
    kept = quiet_blocks(total, length)
    values = eigenvalues(whitened(kept))
    usable = quiet_blocks(values.sum(axis=1), length * n) & (values[:, -1] >= _weakest_level(values))
    usable = kept = usable if usable.any() else kept
    sort = usable.sum() >= FEWEST_TO_SORT
    # In noise a block's whitened power is independent of its shape, so choosing by power biases nothing.
    core = min(max(_CORE_SHARE, max(_CORE_BLOCKS, 8 * n / length) / usable.sum()), 1)
    for _ in range(_ROUNDS * sort):
        total = powers(whitened(kept)).sum(axis=1)
        kept = usable & (total <= np.quantile(total[usable], core))
    # Σ(λ / mean λ − 1)² has this mean in white noise, and is nearly Gamma of half its degrees of freedom.
    ideal, shape = n * (n * n - 1) / (n * length + 1), (n * n - 1) / 2
    for _ in range(_ROUNDS * sort):
        scatter = _scatter(whitened(kept))
        typical = max(np.median(scatter[kept]) / special.gammaincinv(shape, 0.5), ideal / shape)
        kept = usable & (scatter <= typical * special.gammainccinv(shape, _OUTLIER))
    spare = int(kept.sum()) - 1
    if not spare:
        return kept, 1.0
    measured = _scatter(whitened(kept))[kept].sum() / spare / ideal
    return kept, significant(float(measured), 1 / math.sqrt(shape * spare))


def _scatter(matrices: Array) -> Array:
    """Σ(λ / mean λ − 1)² of each matrix."""
    n = matrices.shape[-1]
    with np.errstate(invalid="ignore"):
        return np.asarray(n * n * energy(matrices, (-2, -1)) / powers(matrices).sum(axis=1) ** 2 - n)
