"""Every way of fitting a null law's tail to data.

- `empirical`: the ranks of target-free values, for a rate that those values can show.
- `held_out`: a correction of a model's p-values, from data that the model has not seen.
- `scene`: a correction fitted to the data under test, which may hold targets.
"""

from rfsense.stats.calibration.empirical import Calibration, calibrate, load_calibration
from rfsense.stats.calibration.held_out import HeldOutTail
from rfsense.stats.calibration.scene import Tail, fit_tail

__all__ = ["Calibration", "HeldOutTail", "Tail", "calibrate", "fit_tail", "load_calibration"]
