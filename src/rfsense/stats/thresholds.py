"""What `rfsense threshold` answers: a threshold, and a detection probability or the SNR it needs."""

from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

from rfsense.core.errors import InputError
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.stats.calibration import Calibration
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law


@dataclass(frozen=True, kw_only=True)
class Threshold(Result):
    """A signal is declared above `threshold`, or below it where `lower_tail` is true.

    `pfa_interval` is the 95% interval on the rate that a calibrated threshold achieves.
    """

    detector: str
    parameters: dict[str, float | str | None]
    basis: str
    pfa: float
    pfa_interval: tuple[float, float] | None
    threshold: float
    lower_tail: bool
    snr_db: float | None
    pd: float | None
    pd_basis: str | None
    law: Law = detail()

    def headline(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{self.detector} ({settings}), pfa {self.pfa:.4g}"

    def facts(self) -> dict[str, object]:
        side = "below" if self.lower_tail else "above"
        facts: dict[str, object] = {"threshold": f"{self.threshold:.10g}  ({self.basis}; detect {side} it)"}
        if self.pfa_interval:
            facts["achieved"] = "pfa {:.3g} to {:.3g}  (95% interval)".format(*self.pfa_interval)
        if self.pd is not None:
            facts |= {"snr": f"{self.snr_db:.6g} dB", "pd": f"{self.pd:.6g}  ({self.pd_basis})"}
        return facts


def threshold(
    detector: str | Law,
    pfa: float = 1e-3,
    *,
    snr_db: float | None = None,
    pd: float | None = None,
    **parameters: float | str,
) -> Threshold:
    """The value that a detector's statistic passes with probability `pfa` in noise alone (H0).

    Args:
        detector: A name that `law` takes, or a law, such as what `calibrate` returns.
        pfa: The false-alarm probability of one test; 1e-3 by default.
        snr_db: Also give the probability of passing the threshold when a signal of this SNR is present (H1);
            not by default.
        pd: Instead, also give the SNR at which that probability is reached; not by default.
        **parameters: The sizes of a detector that is given by name, as for `law`.

    Returns:
        The threshold, where it came from, and the detection probability and SNR if either was given.

    >>> from rfsense import stats
    >>> answer = stats.threshold("energy", 1e-4, n=16, snr_db=2)
    >>> round(answer.threshold, 4), round(answer.pd, 4)
    (35.2856, 0.7034)
    >>> round(stats.threshold("energy", 1e-6, n=1, signal="swerling1", pd=0.9).snr_db, 2)
    21.14
    """
    if snr_db is not None and pd is not None:
        raise InputError("`snr_db` and `pd` each solve for the other; give only one")
    if parameters and not isinstance(detector, str):
        raise InputError(f"`{next(iter(parameters))}` belongs to a detector given by name; leave it out")
    null = law(detector, **parameters) if isinstance(detector, str) else detector
    level = null.threshold(pfa)
    if pd is not None:
        snr_db = null.required_snr_db(pd, pfa)
    elif snr_db is not None:
        pd = null.pd(pfa, snr_db)
    return Threshold(
        detector=getattr(null, "name", null.basis),
        parameters=_parameters(null),
        basis=null.basis,
        pfa=pfa,
        pfa_interval=null.pfa_interval(pfa) if isinstance(null, Calibration) else None,
        threshold=level,
        lower_tail=null.lower_tail,
        snr_db=snr_db,
        pd=pd,
        pd_basis=None if pd is None else null.pd_basis,
        law=null,
        warnings=_warnings(null, level, pfa),
    )


def _parameters(null: Law) -> dict[str, Any]:
    if isinstance(null, Calibration):
        return {"values": null.values.size}
    return asdict(null) if is_dataclass(null) else {}


def _warnings(null: Law, level: float, pfa: float) -> tuple[str, ...]:
    if null.basis == "approximate":
        return ("this law is an approximation; check the rate on target-free data",)
    if null.basis == "exact" and abs(float(null.p_value(level)) / pfa - 1) > 0.01:
        return ("the threshold is so near the statistic's bound that rounding it changes the rate",)
    return ()
