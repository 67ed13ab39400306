"""The laws by name. A new one is a subclass of `FormulaLaw` and an entry here."""

from dataclasses import MISSING, fields
from typing import Any

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.types import Keyword
from rfsense.stats.laws import cfar, determinants, eigenvalues, energy, power_rank, subspace, whitened
from rfsense.stats.laws.base import FormulaLaw

_DEFINITIONS: tuple[Any, ...] = (
    energy.Energy,
    energy.EstimatedEnergy,
    energy.MatchedSubspace,
    cfar.CellAveraging,
    cfar.GreatestOf,
    cfar.SmallestOf,
    cfar.OrderedStatistic,
    subspace.NormalisedMatched,
    subspace.Kelly,
    subspace.Amf,
    subspace.Ace,
    subspace.Rao,
    power_rank.TylerAcePower,
    eigenvalues.MaxEigenvalue,
    eigenvalues.ScaledMaxEigenvalue,
    eigenvalues.EigenvalueRatio,
    eigenvalues.Roy,
    whitened.WhitenedEigenvalue,
    determinants.Sphericity,
    determinants.Hadamard,
    energy.RisGlrt,
    energy.RisEnergy,
)
LAWS: dict[str, Any] = {definition.name: definition for definition in _DEFINITIONS}
"""The class of each law, by name."""


def law(name: str, **parameters: Keyword) -> FormulaLaw:
    """The null law of a detector.

    Args:
        name: A key of `LAWS`, such as ``kelly`` or ``ca-cfar``.
        **parameters: The law's sizes, such as `n` channels and `k` training vectors. The docstring of each
            class in `LAWS` gives its statistic and its parameters.

    Returns:
        The law of the statistic in noise alone (H0), with its thresholds, p-values and detection
        probabilities.

    >>> from rfsense import stats
    >>> round(stats.law("ca-cfar", k=8).threshold(1e-4), 4)
    17.2982
    """
    definition = choose(name, LAWS, "detector")
    required = {field.name: field.default is MISSING for field in fields(definition)}
    usage = " ".join(f"`{key}`" if needed else f"[`{key}`]" for key, needed in required.items())
    if unknown := [key for key in parameters if key not in required]:
        raise InputError(f"{name} has no parameter `{unknown[0]}`; it takes {usage}")
    if missing := [key for key, needed in required.items() if needed and key not in parameters]:
        raise InputError(f"{name} needs `{missing[0]}`; it takes {usage}")
    result: FormulaLaw = definition(**parameters)
    return result
