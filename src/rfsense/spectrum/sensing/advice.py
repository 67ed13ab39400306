"""How far a sensing result can be trusted, in words."""

from collections.abc import Iterator

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.blocks import Blocks
from rfsense.noise.diagnostics import about_learnt_noise, about_reference
from rfsense.noise.model import Noise
from rfsense.spectrum.sensing.setting import AMPLE_BLOCKS, GainFollowing, Setting
from rfsense.stats.detector import Detector
from rfsense.stats.rates import rate_interval

#: The law is doubted if, but for this chance, it flags the reference more than so many times too often.
_SURPRISE, _EXCESS = 1e-3, 1.5
_ASSUMED = "It assumes ideal white Gaussian noise, which real receivers seldom have"


def noise_source(setting: Setting) -> str:
    """Where the method's idea of the noise came from."""
    if setting.covariance is not None:
        return "known"
    if setting.reference is not None:
        return "reference"
    return "blind" if setting.learnt is None else "learnt"


def about_files(source: Blocks, reference: Blocks | None) -> Iterator[str]:
    """The readers' warnings, and retuning, which changes the noise."""
    yield from source.recording.warnings
    if reference is not None:
        yield from (f"noise reference: {warning}" for warning in reference.recording.warnings)
    if len({capture.center_frequency for capture in source.recording.captures}) > 1:
        yield "the receiver was retuned in this recording; if that changed its noise, the change is flagged"


def about_noise(setting: Setting, detector: Detector) -> Iterator[str]:
    """What the threshold assumes, and where the data say otherwise."""
    noise, reference = setting.learnt, setting.reference
    if reference is not None:
        if noise is not None:
            yield from _about_reference(setting, reference, noise)
        if detector.law.basis == "calibrated" or _wanders(setting):
            return
        if reference.shape[-1] == setting.length:
            yield from _about_fit(reference, detector)
        elif noise is None:
            yield f"the noise reference is too short to check the threshold against. {_ASSUMED}"
    elif noise is not None:
        yield (
            "no noise reference was given, so only changes were tested: a transmitter that never stops is "
            "learnt as noise. Give `noise` to test for one"
        )
        yield from about_learnt_noise(setting.sample, noise)
    else:
        yield f"no noise reference was given to check the threshold against (`noise`). {_ASSUMED}"


def _about_reference(setting: Setting, reference: Array, noise: Noise) -> Iterator[str]:
    yield from about_reference(reference, noise, _wanders(setting))
    if noise.snapshots < AMPLE_BLOCKS * setting.length:
        yield (
            f"the noise reference is short ({noise.snapshots:,} snapshots). The threshold allows for that, "
            "so the rate holds on average over such references, but with this one it may be far off; "
            f"give {AMPLE_BLOCKS * setting.length:,} or more"
        )


def _wanders(setting: Setting) -> bool:
    return bool(setting.baseline and setting.baseline.wander)


def _about_fit(reference: Array, detector: Detector) -> Iterator[str]:
    """Whether the detector fires on its own noise reference more than it should."""
    with np.errstate(invalid="ignore", divide="ignore"):
        if isinstance(detector, GainFollowing):
            values = detector.judge(detector.measure_noise()).values
        else:
            values = detector.statistic(reference)
    for nominal in (0.1, 0.01, 0.001):
        hits = int(detector.law.detects(values, nominal).sum())
        if rate_interval(hits, len(values), 1 - _SURPRISE)[0] > _EXCESS * nominal:
            yield (
                f"at a pfa of {nominal:g} this test flags {hits / len(values):.1%} of the noise reference "
                "itself. Unless that holds a signal, the law does not fit this noise, and false alarms will "
                "be too many; add `calibrate=True`"
            )
            return
