"""Whether records hold the enrolled kind of signal at all. Flaws measured on anything else mean nothing."""

import numpy as np

from rfsense.core.types import Array
from rfsense.emitters.bursts.segmentation import Rows, Segmentation
from rfsense.emitters.measurement import shows_no_signal
from rfsense.emitters.model import Model

#: No channel changes a signal's bandwidth by this factor.
_UNLIKE = 2.0
OTHER_SIGNAL = (
    "its signal is over twice as wide as any that was enrolled, or under half as wide, so the model does not "
    "fit it; check `sample_rate`, or enroll this waveform too"
)


def only_noise(model: Model, features: Array, rows: Rows, segments: Segmentation) -> bool:
    """Whether a recording's ready-cut records, with these ``features``, are noise beside the enrolled ones."""
    return (
        model.instrument.recipe.method == "hardware"
        and model.widths.are_exceeded(features)
        and shows_no_signal(rows, segments)
    )


def other_signals(model: Model, features: Array) -> Array:
    """Which records are of another waveform; none unless most are, since a lone one may be mismeasured."""
    unlike = np.zeros(len(features), bool)
    if model.instrument.recipe.method == "hardware":
        unlike = model.widths.excess(features) > np.log(_UNLIKE)
    return unlike if unlike.mean() > 0.5 else np.zeros_like(unlike)
