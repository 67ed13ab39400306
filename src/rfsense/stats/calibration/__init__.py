"""Every way of fitting a null law's tail to data.

- `empirical`: the ranks of target-free values, for a rate that those values can show.
- `held_out`: a correction of a model's p-values, from data that the model has not seen.
- `scene`: a correction fitted to the data under test, which may hold targets.
- `spiky`: the same for powers in spiky clutter, whose tail is far heavier.
- `texture`: a bound on how spiky clutter can be that seems Gaussian.
- `gumbel`: the law of the best of many, from few values.
"""

from rfsense.stats.calibration.empirical import Calibration, calibrate, load_calibration
from rfsense.stats.calibration.gumbel import gumbel_evidence
from rfsense.stats.calibration.held_out import HeldOutTail
from rfsense.stats.calibration.scene import Tail, fit_tail
from rfsense.stats.calibration.spiky import SpikyTail, fit_spiky_tail, has_spikes, is_uneven
from rfsense.stats.calibration.texture import texture_bound

__all__ = [
    "Calibration",
    "HeldOutTail",
    "SpikyTail",
    "Tail",
    "calibrate",
    "fit_spiky_tail",
    "fit_tail",
    "gumbel_evidence",
    "has_spikes",
    "is_uneven",
    "load_calibration",
    "texture_bound",
]
