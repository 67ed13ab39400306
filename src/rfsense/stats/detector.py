"""A detector: a statistic and its null law."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rfsense.core.types import AnyArray
from rfsense.stats.laws.base import Law
from rfsense.stats.special import Floats


@dataclass(frozen=True)
class Detector:
    """Decides between H0, under which `statistic(data)` follows `law`, and H1, a signal.

    >>> import numpy as np
    >>> from rfsense import stats
    >>> energy = stats.Detector(lambda x: np.sum(abs(x) ** 2, axis=-1), stats.law("energy", n=16))
    >>> energy.detects(np.array([[1.0] * 16, [2.0] * 16]), pfa=1e-6)
    array([False,  True])
    """

    statistic: Callable[..., AnyArray]
    law: Law

    def p_value(self, data: AnyArray) -> Floats:
        """The p-value of each test in `data`."""
        return self.law.p_value(self.statistic(data))

    def detects(self, data: AnyArray, pfa: float) -> NDArray[np.bool_]:
        """The decision of each test in `data`."""
        return self.law.detects(self.statistic(data), pfa)
