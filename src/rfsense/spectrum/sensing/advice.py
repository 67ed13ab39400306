"""How far a sensing result can be trusted, in words."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.blocks import Blocks
from rfsense.noise.diagnostics import signs_of_signal
from rfsense.noise.model import Noise
from rfsense.spectrum.sensing.methods import Setting
from rfsense.stats.detector import Detector
from rfsense.stats.rates import rate_interval

_SURPRISE = 1e-3
#: A reference of fewer blocks than this has an error that matters beside a block's own.
_AMPLE_BLOCKS = 10
_ASSUMED = "It assumes ideal white Gaussian noise, which real receivers seldom have"


def is_occupied(p_values: Array, tests: int, pfa: float) -> bool:
    """Whether the detections are too many, or the best too strong, for a law that is right within 2 times."""
    if not p_values.size:
        return False
    as_many = special.bdtrc(p_values.size - 1, tests, min(2 * pfa, (1 + pfa) / 2))
    return bool(min(as_many, 2 * tests * p_values.min()) < max(_SURPRISE, 2 * pfa if tests == 1 else 0))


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


def about_gain(setting: Setting, status: str) -> Iterator[str]:
    """A rise over the reference that the method had to take for gain."""
    if setting.drift_db:
        yield (
            f"the recording's floor drifts by {setting.drift_db:.1f} dB, and this was followed as receiver "
            "gain. A weak signal that fades in and out as slowly would look the same; if the gain is fixed, "
            "use --method energy"
        )
    elif setting.louder and status != "occupied":
        yield (
            f"the recording's floor is {to_db(setting.gain):.1f} dB above the noise reference, and this was "
            "taken for receiver gain. A signal that never stops and resembles the noise would look the same; "
            "if the gain is fixed, use --method energy"
        )


def about_skipped(skipped: int, tests: int) -> Iterator[str]:
    """Blocks that were neither flagged nor cleared, if they are more than steady noise gives."""
    if skipped > 0.01 * tests:
        yield (
            f"{skipped:,} of {tests:,} blocks were not judged: they are zero or well below the recording's "
            "noise, as after dropped samples or a fall in gain"
        )


def about_noise(setting: Setting, detector: Detector) -> Iterator[str]:
    """What the threshold assumes, and where the data say otherwise."""
    noise, reference = setting.learnt, setting.reference
    if reference is not None:
        if noise is not None:
            yield from _about_reference(setting, reference, noise)
        if detector.law.basis == "calibrated" or setting.drift_db or setting.reference_drifts:
            return
        if reference.shape[-1] == setting.length:
            yield from _about_fit(reference, setting.on_reference(detector))
        elif noise is None:
            yield f"the noise reference is too short to check the threshold against. {_ASSUMED}"
    elif noise is not None:
        yield (
            "no noise reference was given, so only changes were tested: a transmitter that never stops is "
            "learnt as noise. Give --noise FILE to test for one"
        )
        if sign := signs_of_signal(setting.sample, noise, most_lead=3):
            yield f"what was learnt as noise looks like a signal: {sign}. The band may be occupied throughout"
    else:
        yield f"no noise reference was given to check the threshold against (--noise FILE). {_ASSUMED}"


def left_out(reference: Array, noise: Noise) -> Iterator[str]:
    """A warning, if much of a reference's blocks were not learnt from."""
    unlike = np.count_nonzero(~noise.kept & reference.any(axis=(1, 2)))
    if unlike > 0.1 * len(reference) + 1:
        yield (
            f"{unlike / len(reference):.0%} of the noise reference differs from the rest, as a signal would, "
            "and was left out"
        )


def _about_reference(setting: Setting, reference: Array, noise: Noise) -> Iterator[str]:
    yield from left_out(reference, noise)
    if noise.blanker is not None:
        yield (
            "the noise reference holds impulses, so impulses were blanked; a signal that fills less than a "
            "quarter of a block may be blanked with them"
        )
    if sign := signs_of_signal(reference, noise, most_lead=6):
        yield f"the noise reference looks like a signal: {sign}. If that is a transmitter, it will be missed"
    if noise.snapshots < _AMPLE_BLOCKS * setting.length:
        yield (
            f"the noise reference is short ({noise.snapshots:,} snapshots). The threshold allows for that, "
            "so the rate holds on average over such references, but with this one it may be far off; "
            f"give {_AMPLE_BLOCKS * setting.length:,} or more"
        )


def _about_fit(reference: Array, detector: Detector) -> Iterator[str]:
    """Whether the detector fires on its own noise reference more than it should."""
    with np.errstate(invalid="ignore", divide="ignore"):
        values = detector.statistic(reference)
    for nominal in (0.1, 0.01, 0.001):
        hits = int(detector.law.detects(values, nominal).sum())
        if rate_interval(hits, len(values), 1 - _SURPRISE)[0] > 1.5 * nominal:
            yield (
                f"at a pfa of {nominal:g} this test flags {hits / len(values):.1%} of the noise reference "
                "itself. Unless that holds a signal, the law does not fit this noise, and false alarms will "
                "be too many; add --calibrate"
            )
            return
