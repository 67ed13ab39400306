"""What a method is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.gain import Baseline
from rfsense.noise.model import Noise, learn_coloured_noise, learn_reference, learn_white_noise
from rfsense.stats.detector import Detector

#: The fewest blocks of a recording that its noise is learnt from.
FEWEST_BLOCKS = 4

#: A reference of fewer blocks than this has an error that matters beside a block's own.
AMPLE_BLOCKS = 10


@dataclass(frozen=True)
class Judgement:
    """Each block's statistic, NaN if it could not be judged, and the reasons why a signal might not show."""

    values: Array
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class GainFollowing(Detector):
    """A detector that judges each block among its neighbours, to follow the receiver's gain.

    Attributes:
        statistic: Gives a row of measurements for each block.
        judge: Turns the rows of consecutive blocks into their statistics.
        measure_noise: Gives the rows of the blocks that the noise was learnt from.
    """

    judge: Callable[[Array], Judgement]
    measure_noise: Callable[[], Array]


def judge(detector: Detector, measured: Array) -> Judgement:
    """What any detector makes of its measurements of consecutive blocks."""
    return detector.judge(measured) if isinstance(detector, GainFollowing) else Judgement(measured)


@dataclass
class Setting:
    """What a method may use. `sample` is blocks of the recording, and `reference` pieces of the noise recording."""

    method: str
    pfa: float
    sample: Array
    reference: Array | None = None
    covariance: Array | None = None
    template: Array | None = None
    ofdm: tuple[int, int] | None = None
    #: Set once the noise has been learnt, from the reference or else from the sample.
    learnt: Noise | None = None
    #: Set with it by the methods that whiten in time and follow the gain.
    baseline: Baseline | None = None
    exact: bool = True

    @property
    def antennas(self) -> int:
        return int(self.sample.shape[1])

    @property
    def length(self) -> int:
        return int(self.sample.shape[2])

    @cached_property
    def noise(self) -> Noise:
        """The noise, taken to be white in time and of a steady gain."""
        self.exact = self.reference is not None
        return self._adopt(learn_white_noise(self.noise_blocks()))

    def learn_receiver(self) -> tuple[Noise, Baseline]:
        """The noise with its colour and impulses, and its gain."""
        blocks, self.exact = self.noise_blocks(), False
        if self.reference is None:
            noise, _ = learn_coloured_noise(blocks)
            self.baseline = Baseline(noise.widening, None)
        else:
            noise, self.baseline = learn_reference(blocks)
        return self._adopt(noise), self.baseline

    def noise_blocks(self) -> Array:
        """The blocks that the noise is learnt from."""
        blocks = self.sample if self.reference is None else self.reference
        if self.reference is None and len(blocks) < FEWEST_BLOCKS:
            raise InputError(
                f"{len(blocks)} blocks are too few to learn the noise from; give a noise recording as "
                f"`noise`, or a `block` short enough to make {FEWEST_BLOCKS}"
            )
        self._check_enough(len(blocks) * blocks.shape[-1])
        return blocks

    def need_antennas(self) -> None:
        """Refuse what a comparison of antennas cannot use."""
        if self.antennas < 2:
            raise InputError("this method compares antennas, and there is only one; leave out `method`")
        if self.length < 2:
            raise InputError("this method needs at least 2 snapshots in a block; give a longer `block`")

    def _adopt(self, noise: Noise) -> Noise:
        self._check_enough(noise.snapshots)
        self.learnt = noise
        return noise

    def _check_enough(self, snapshots: int) -> None:
        if snapshots < (fewest := 4 * self.antennas):
            raise InputError(
                f"the noise is too short: {snapshots} quiet snapshots for {self.antennas} "
                f"antennas; give at least {fewest}, and better {AMPLE_BLOCKS * max(self.length, fewest):,}"
            )
