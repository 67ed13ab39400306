"""A null law taken from target-free data, for statistics or noise that no formula describes."""

import json
import math
from dataclasses import dataclass
from decimal import ROUND_UP, Context
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.files import marked_kind, write_text
from rfsense.core.types import PathLike
from rfsense.stats.laws.base import Basis, Law
from rfsense.stats.rates import tail_share
from rfsense.stats.special import Floats

FORMAT = "rfsense-calibration"
FORMAT_VERSION = 1
#: With this many values past the threshold, the achieved rate is known to about a factor of 2.
FEWEST_EXCEEDANCES = 10
_KIND = marked_kind("an earlier calibration", f'"format": "{FORMAT}"')
_LARGEST_FILE = 1 << 29


@dataclass(frozen=True, eq=False)
class Calibration(Law):
    """The empirical law of target-free values of a statistic. Made by `calibrate`.

    Its p-values are split-conformal: a new value's rank among the `values`, counting itself. A new value
    from the same noise passes `threshold(pfa)` with probability at most `pfa`.
    """

    values: Floats  # ascending
    detects_below: bool = False

    @property
    def basis(self) -> Basis:
        return "calibrated"

    @property
    def lower_tail(self) -> bool:
        return self.detects_below

    @property
    def smallest_pfa(self) -> float:
        """The lowest rate that this many values can set."""
        return FEWEST_EXCEEDANCES / self.values.size

    def threshold(self, pfa: float) -> float:
        rank = self._rank(pfa)
        return float(self.values[rank - 1 if self.lower_tail else -rank])

    def log_p_value(self, statistic: ArrayLike) -> Floats:
        x, count = np.asarray(statistic, dtype=float), self.values.size
        if self.lower_tail:
            as_extreme = np.searchsorted(self.values, x, side="right")
        else:
            as_extreme = count - np.searchsorted(self.values, x, side="left")
        return np.where(np.isnan(x), np.nan, np.log((1 + as_extreme) / (1 + count)))

    def pfa_interval(self, pfa: float, confidence: float = 0.95) -> tuple[float, float]:
        """A confidence interval on the rate that `threshold(pfa)` achieves, for independent values."""
        # The probability beyond the r-th most extreme of n values is Beta(r, n + 1 − r). Values that tie
        # with the threshold do not pass it, which can only lower the rate.
        beyond, rank = int(self.detects(self.values, pfa).sum()), self._rank(pfa)
        count, outside = self.values.size, tail_share(confidence)
        fewest = rank if beyond == rank - 1 else beyond
        low = special.betaincinv(fewest, count + 1 - fewest, outside) if fewest else 0.0
        return float(low), float(special.betainccinv(beyond + 1, count - beyond, outside))

    def save(self, path: PathLike, inputs: tuple[PathLike | None, ...] = (), overwrite: bool = False) -> None:
        """Write the calibration as JSON, for `load_calibration`; never over one of `inputs`.

        Any other file than an earlier calibration is replaced only with `overwrite`.
        """
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "lower_tail": self.lower_tail}
        write_text(
            path, json.dumps({**header, "values": self.values.tolist()}) + "\n", inputs, _KIND, overwrite
        )

    def _rank(self, pfa: float) -> int:
        """The threshold's place among the values, counted from the most extreme."""
        count = self.values.size
        rank = min(math.floor(check_pfa(pfa) * (count + 1) * (1 + 1e-12)), count)
        if rank < FEWEST_EXCEEDANCES:
            enough = Context(prec=2, rounding=ROUND_UP).divide(FEWEST_EXCEEDANCES, count)
            raise InputError(
                f"{count:,} target-free values are too few to calibrate a pfa of {pfa:g}; give at least "
                f"{FEWEST_EXCEEDANCES / pfa:,.0f} values, or a pfa of {float(enough):g} or more"
            )
        return rank


def calibrate(statistics: ArrayLike, *, lower_tail: bool = False) -> Calibration:
    """The law of a statistic, from its values on data known to hold no target (H0).

    Large values mean a target (H1), or small ones with `lower_tail`. A threshold is refused for a rate that
    fewer than 10 of the values would pass.

    Args:
        statistics: Real values, of any shape.
        lower_tail: Whether small values mean a target; False by default.

    Returns:
        Their empirical law.

    >>> import numpy as np
    >>> from rfsense import stats
    >>> law = stats.calibrate(np.random.default_rng(0).exponential(size=100_000))
    >>> round(law.threshold(1e-2), 1), [round(rate, 4) for rate in law.pfa_interval(1e-2)]
    (4.6, [0.0094, 0.0106])
    """
    given = np.asarray(statistics)
    if given.dtype.kind not in "fiu":
        raise InputError(f"calibration takes real values of a statistic, not {given.dtype} samples")
    values = np.sort(given, axis=None).astype(float)
    if values.size <= FEWEST_EXCEEDANCES:
        raise InputError(f"{values.size} target-free values are too few to calibrate; give about 10 / pfa")
    if not np.isfinite(values).all():
        raise InputError("the target-free values include NaN or infinity; remove those tests")
    if values[0] == values[-1]:
        raise InputError("the target-free values are all equal, so they show no noise; give other data")
    return Calibration(values, lower_tail)


def load_calibration(path: PathLike) -> Calibration:
    """Read what `Calibration.save` wrote.

    Args:
        path: The JSON file.

    Returns:
        The calibration.
    """
    foreign = InputError(f"{path} is not a saved calibration; make one with `rfsense threshold --save`")
    try:
        if Path(path).stat().st_size > _LARGEST_FILE:
            raise foreign
        saved = json.loads(Path(path).read_bytes())
        known, newer = saved["format"] == FORMAT, saved["format_version"] > FORMAT_VERSION
        if known and not newer:
            return calibrate(saved["values"], lower_tail=bool(saved["lower_tail"]))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the name") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise foreign from error
    if not known:
        raise foreign
    raise InputError(f"{path} has format version {saved['format_version']}; upgrade rfsense to read it")
