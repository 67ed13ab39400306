"""Whether records hold the enrolled kind of signal at all. Flaws measured on anything else mean nothing."""

import numpy as np

from rfsense.core.types import Array
from rfsense.emitters.bursts.activity import holds_signal
from rfsense.emitters.bursts.segmentation import Rows, Segmentation
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.hardware import COLUMNS
from rfsense.emitters.model import Model

_BANDWIDTH = [column.name for column in COLUMNS].index("bandwidth")
#: No channel changes a signal's bandwidth by this factor.
_UNLIKE = 2.0
OTHER_SIGNAL = (
    "its signal is over twice as wide as any that was enrolled, or under half as wide, so the model does not "
    "fit it; check `sample_rate`, or enroll this waveform too"
)


def only_noise(model: Model, features: Array, rows: Rows, segments: Segmentation) -> bool:
    """Whether ready-cut records are all wider than the enrolled ones mostly are, and show no sign of a signal."""
    if model.instrument.recipe.method != "hardware" or segments.silences:
        return False
    is_wider = np.all(features[:, _BANDWIDTH] > np.nanmedian(model.table.features[:, _BANDWIDTH]) + 0.05)
    return bool(is_wider) and not any(holds_signal(rows.read(span)) for span in evenly(segments.records, 16))


def other_signals(model: Model, features: Array) -> Array:
    """Which records are of another waveform; none unless most are, since a lone one may be mismeasured."""
    unlike = np.zeros(len(features), bool)
    if model.instrument.recipe.method == "hardware":
        widths, enrolled = features[:, _BANDWIDTH], model.table.features[:, _BANDWIDTH]
        unlike = abs(widths - np.clip(widths, np.nanmin(enrolled), np.nanmax(enrolled))) > np.log(_UNLIKE)
    return unlike if unlike.mean() > 0.5 else np.zeros_like(unlike)
