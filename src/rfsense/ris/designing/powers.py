"""Designing a setting from received power alone."""

from dataclasses import replace

import numpy as np

from rfsense.core.errors import InputError
from rfsense.recordings.opening import RecordingLike
from rfsense.ris.designing.optimisation import optimal_setting
from rfsense.ris.designing.power_fit import estimate_from_powers
from rfsense.ris.designing.result import Design, describe_setting
from rfsense.ris.inputs import read_patterns, read_values
from rfsense.ris.surfaces import Surface, as_surface

_LEAST_READINGS = 16
#: A fit that explains less than this share of the variance of held-out readings gets a warning.
_GOOD_FIT = 0.5


def design_from_powers(
    patterns: RecordingLike,
    powers: RecordingLike,
    *,
    surface: str | Surface = "diagonal",
    bits: int | None = None,
) -> Design:
    """The best diagonal setting, from one linear power reading for each of many random `patterns`.

    Nothing need be known of the channels. Eight readings for each element are enough.

    Args:
        patterns: The settings tried, ``(readings, elements)``, as coefficients or as the numbers of the
            states.
        powers: The power with each, ``(readings,)``, in linear units.
        surface: `diagonal`, the default, or a diagonal `Surface`.
        bits: Quantises a diagonal surface to 2^bits phases; by default its phases are continuous.

    Returns:
        The setting and its gain, with a warning if the fit failed to predict readings that it had not seen.

    >>> from rfsense import ris
    >>> patterns = np.random.default_rng(0).integers(2, size=(40, 4))
    >>> powers = abs(2 + (1 - 2 * patterns) @ [1, -1, -1, 1]) ** 2
    >>> ris.design_from_powers(patterns, powers, bits=1).setting.codes.tolist()
    [0, 1, 1, 0]
    """
    chosen = as_surface(surface, bits)
    if chosen.kind != "diagonal":
        raise InputError("power readings can only set a diagonal surface; give `surface='diagonal'`")
    tried, readings = read_patterns(patterns, "`patterns`", chosen), read_values(powers, "`powers`").ravel()
    count, elements = tried.shape
    chosen.shape(elements)
    if len(readings) != count or count < _LEAST_READINGS:
        raise InputError(
            f"there are {len(readings)} `powers` for {count} `patterns`; "
            f"give one for each, and at least {_LEAST_READINGS}"
        )
    if np.iscomplexobj(readings) or readings.min() < 0:
        raise InputError("`powers` must be real and not negative; convert readings in decibels")
    if np.ptp(readings) == 0 or np.all(tried == tried[0]):
        raise InputError("the power is the same for every pattern; check that the surface switches")
    if chosen.levels is None and not tried.imag.any():  # real patterns cannot tell a phase from its negative
        chosen = replace(chosen, states=np.unique(tried))
    cascade, path, explained = estimate_from_powers(tried, readings.astype(float))
    channel, incident, direct = cascade[None], np.ones(elements), np.array([path])
    setting = optimal_setting(channel, incident, chosen, direct)
    found = describe_setting("power-only", chosen, setting, channel, incident, direct)
    doubt = (
        f"the fit explains {max(explained, 0):.0%} of the variance of readings it had not seen, so the setting "
        f"and its gain are doubtful; measure longer, or more patterns (eight for each element, {8 * elements})"
    )
    return replace(found, direction=None, weights=None, warnings=(doubt,) if explained < _GOOD_FIT else ())
