"""What a sweep needs of a scene, and the scene that a user's function stands for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, ArrayLibrary
from rfsense.stats.detector import Detector
from rfsense.stats.montecarlo.devices import to_device

if TYPE_CHECKING:
    from rfsense.stats.montecarlo.importance import GammaModel

#: The SNR of a trial with no signal. Scaling a signal by 10^(SNR/20) then removes it.
NOISE_ONLY = -math.inf
#: The most numbers in one trial of a built-in scene.
MOST_NUMBERS = 1 << 22

#: Turns a scene's data into one number for each trial.
Statistic = Callable[..., AnyArray]
#: A scene of the user's own: ``(rng, trials, snr_db, **settings) -> data``.
SceneFunction = Callable[..., AnyArray]


class Scene(ABC):
    """Makes the data of many independent trials at once."""

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        """The data at each SNR in turn, in arrays of `library`. A tuple is a detector's several arguments."""

    @property
    @abstractmethod
    def numbers(self) -> int:
        """Roughly how many numbers one trial holds, which sets how many trials are made at a time."""

    def detector(self, name: str) -> Detector | Statistic:
        """The detector of this name, for the scene's sizes."""
        raise InputError(f"a scene of your own knows no detector {name!r}; give {{{name!r}: statistic}}")

    def reduced(self, names: Sequence[str]) -> "Scene":
        """A scene of fewer numbers in which these detectors have the same laws, if there is one."""
        return self

    def tail_model(self, name: str) -> "GammaModel | None":
        """That detector's statistic in noise as a model for importance sampling, if there is one."""
        return None


@dataclass(frozen=True)
class FunctionScene(Scene):
    """A function `(rng, trials, snr_db) -> data`. It gets the same random numbers at every SNR."""

    function: Callable[[np.random.Generator, int, float], Any]

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        seed = rng.integers(2**63)
        for level in snr_db:
            yield to_device(self.function(np.random.Generator(np.random.SFC64(seed)), trials, level), library)

    @property
    def numbers(self) -> int:
        return max(_count(self.function(np.random.default_rng(0), 4, NOISE_ONLY)) // 4, 1)


def _count(data: Any) -> int:
    if hasattr(data, "shape"):
        return math.prod(data.shape)
    members = data if isinstance(data, dict) else getattr(data, "__dict__", {})
    parts = data if isinstance(data, tuple | list) else members.values()
    return sum(math.prod(getattr(part, "shape", ())) for part in parts)
