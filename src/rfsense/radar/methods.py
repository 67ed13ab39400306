"""The one registry of radar methods. It loads no NumPy, because the command's help is made from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rfsense.core.types import AnyArray

DEFAULT_METHOD = "tyler-ace-power"


@dataclass(frozen=True)
class Method:
    """A detector: a statistic of the two whitened energies with its null laws, or an FFT and a CFAR.

    Attributes:
        name: What ``method`` takes.
        formula: Its function in `rfsense.radar.statistics`; None for an FFT followed by a CFAR.
        trained_law: Its exact law with training vectors and the sample estimator, if it has one.
        known_law: Its exact law with a known covariance, if it has one.
        odds_offset: If set, the statistic is this plus the odds of those laws' own.
        needs: Whether it works only with training vectors, or only with a known covariance.
        estimator: The covariance estimator that `detect` uses; None for an FFT followed by a CFAR.
        spare: Channels that must be left to the noise alone.
        on_cubes: Whether `detect` runs it.
        on_vectors: Whether `SubspaceDetector` runs it.
        most_tests: The most tests that `detect` makes with it.
    """

    name: str
    formula: str | None = None
    trained_law: str | None = None
    known_law: str | None = None
    odds_offset: float | None = None
    needs: Literal["training", "covariance"] | None = None
    estimator: str | None = "sample"
    spare: int = 1
    on_cubes: bool = True
    on_vectors: bool = True
    most_tests: float = math.inf

    @property
    def statistic(self) -> "Callable[[AnyArray, AnyArray], AnyArray]":
        """The function of the signal energy and the total energy."""
        return getattr(import_module("rfsense.radar.statistics"), self.formula or "amf")  # type: ignore[no-any-return]

    @property
    def is_default(self) -> bool:
        return self.name == DEFAULT_METHOD

    @property
    def exact(self) -> bool:
        """Whether its law in `detect` is exact in Gaussian clutter. The others are recalibrated."""
        return self.estimator != "tyler"


_METHODS = (
    Method(DEFAULT_METHOD, "ace", "ace", estimator="tyler", on_vectors=False),
    Method("tyler-ace", "ace", "ace", estimator="tyler", on_vectors=False),
    Method("matched-subspace", "amf", None, "matched-subspace", needs="covariance", spare=0, on_cubes=False),
    Method("nmf", "ace", None, "nmf", needs="covariance", on_cubes=False),
    Method("kelly", "kelly", "kelly", needs="training", spare=0),
    Method("amf", "amf", "amf", needs="training", spare=0),
    Method("ace", "ace", "ace", needs="training"),
    Method("rao", "rao", "rao", needs="training", spare=0),
    Method("asd", "ace", on_cubes=False),
    Method("residual-ratio", "residual_ratio", "ace", "nmf", odds_offset=1),
    Method("power-pooling", "signal_to_rest", None, "nmf", odds_offset=0, estimator="tyler", spare=0),
    Method("constrained-glrt", "ace", estimator="tyler", most_tests=2e6),
    *(Method(f"{kind}-cfar", estimator=None, on_vectors=False) for kind in ("ca", "go", "so", "os")),
)

METHODS = {method.name: method for method in _METHODS if method.on_cubes}
"""What `detect` takes."""
SUBSPACE_METHODS = {method.name: method for method in _METHODS if method.on_vectors}
"""What `SubspaceDetector` takes."""
CFAR_METHODS = tuple(method.name for method in _METHODS if method.estimator is None)
"""What `cfar` takes."""
