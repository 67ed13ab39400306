"""A receiver's noise in time and across antennas, learnt from blocks that are mostly noise."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.blocks import check_alive
from rfsense.noise.colour import Colour, JointColour, has_usual_spectrum, learn_colour, learn_joint_colour
from rfsense.noise.floor import fit_floor
from rfsense.noise.gain import Baseline, measure_baseline
from rfsense.noise.impulses import blank, is_impulsive
from rfsense.noise.spatial import fit_covariance, quiet_at_all_antennas, whitener_of
from rfsense.stats.gram import gram, needs_double, powers

#: The filter is fitted again if whitening changes the verdict on this share of the blocks.
_REFIT_SHARE = 3e-3
#: The joint filter is slower, so it must predict this share more of the power.
_JOINT_GAIN = 0.1


@dataclass(frozen=True)
class Noise:
    """A filter in time and a covariance across antennas, and the blocks that they were learnt from.

    Attributes:
        colour: Each antenna's own filter.
        covariance: The noise's, after filtering.
        snapshots: How many snapshots measured it.
        widening: How much more the whitened blocks vary than white Gaussian noise does. A block of M
            snapshots has an effective sample size of M / widening.
        kept: Which blocks were taken for noise.
        matrices: The Gram matrix of every block, kept or not, after filtering.
        unfiltered: The same before filtering.
        joint: A filter across the antennas that takes the place of `colour`, if they predict each other.
        blanker: If the noise has impulses, the whitener across antennas after which they are blanked.
    """

    colour: Colour
    covariance: Array
    snapshots: int
    widening: float
    kept: Array
    matrices: Array
    unfiltered: Array
    joint: JointColour | None = None
    blanker: Array | None = None

    def filtered(self, blocks: Array) -> Array:
        """The blocks whitened in time, and without impulses if the noise has them."""
        white = (self.joint or self.colour).whiten(blocks)
        return white if self.blanker is None else blank(white, self.blanker)

    def gram(self, blocks: Array) -> Array:
        """The Gram matrix of each block, after filtering in time."""
        return np.asarray(gram(self.filtered(blocks), self._needs_double))

    @cached_property
    def whitener(self) -> Array:
        """W, with W · covariance · Wᴴ = I."""
        return whitener_of(self.covariance)

    @cached_property
    def _needs_double(self) -> bool:
        return needs_double(self.covariance)


def learn_white_noise(blocks: Array) -> Noise:
    """The covariance of noise that is taken to be white in time, leaving out bursts."""
    unfiltered = gram(blocks)
    return _fit(blocks, unfiltered, Colour(np.ones((blocks.shape[1], 1, 1))))


def learn_coloured_noise(blocks: Array) -> tuple[Noise, Array]:
    """The filter in time and the covariance, leaving out bursts; and the blocks after that filter."""
    noise, white = _learn_own_filters(blocks)
    antennas = blocks.shape[1]
    if antennas > 1 and (joint := learn_joint_colour(blocks, noise.kept)):
        gain = np.linalg.slogdet(noise.covariance)[1] - np.linalg.slogdet(joint.innovation)[1]
        if gain > _JOINT_GAIN * antennas:
            white = joint.whiten(blocks)
            noise = replace(_fit(white, noise.unfiltered, noise.colour), joint=joint)
    return noise, white


def learn_reference(pieces: Array) -> tuple[Noise, Baseline]:
    """All that blocks of a noise recording show: colour, covariance, impulses, and how the gain wanders."""
    noise, white = learn_coloured_noise(pieces)
    if is_impulsive(white, noise.whitener):
        blanked = _fit(blank(white, noise.whitener), noise.unfiltered, noise.colour)
        noise = replace(blanked, joint=noise.joint, blanker=noise.whitener)
    length = pieces.shape[-1]
    power = powers(noise.matrices) / powers(noise.covariance) / length
    baselines = [measure_baseline(each, length, noise.widening, noise.snapshots) for each in power.T]
    return noise, max(baselines, key=lambda baseline: baseline.wander)


def _learn_own_filters(blocks: Array) -> tuple[Noise, Array]:
    """The noise with a filter for each antenna by itself, and the blocks after those filters."""
    _, antennas, length = blocks.shape
    unfiltered = gram(blocks)
    power = powers(unfiltered)
    kept, eligible = quiet_at_all_antennas(power, length), None
    if antennas == 1:  # automatic gain control hides a signal's power, but not its spectrum
        eligible = has_usual_spectrum(blocks[:, 0], kept)
        kept &= eligible
    for _ in range(2):  # the second fit is without the signals that the first filter brought out
        check_alive(power[kept, :, None])
        colour = learn_colour(blocks, kept)
        white = colour.whiten(blocks)
        noise = _fit(white, unfiltered, colour, eligible)
        if np.mean(noise.kept != kept) < _REFIT_SHARE:
            break
        kept = noise.kept
    return noise, white


def _fit(white: Array, unfiltered: Array, colour: Colour, eligible: Array | None = None) -> Noise:
    """The noise among blocks that have been filtered in time. One antenna's must be `eligible`, if given."""
    _, antennas, length = white.shape
    matrices = gram(white)
    power = powers(matrices)
    if antennas == 1:
        candidates = power[:, 0] if eligible is None else power[:, 0] * eligible
        floor = fit_floor(candidates / length, length)
        kept, widening = floor.kept, floor.widening
    else:
        quiet = quiet_at_all_antennas(power, length)
        if needs_double(matrices[quiet].mean(axis=0)):
            matrices = gram(white, in_double=True)
        kept, widening = fit_covariance(matrices, quiet, length)
    covariance = matrices[kept].mean(axis=0) / length
    return Noise(colour, covariance, int(kept.sum()) * length, widening, kept, matrices, unfiltered)
