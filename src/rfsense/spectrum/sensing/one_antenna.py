"""The default for one antenna: the power against the receiver's floor, and the spectrum against the noise's."""

from collections.abc import Iterator

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.noise.gain import Gain, follow_gain
from rfsense.spectrum.sensing.bands import learn_bands
from rfsense.spectrum.sensing.setting import GainFollowing, Judgement, Setting
from rfsense.stats.covariance import energy
from rfsense.stats.detector import Detector
from rfsense.stats.laws.best_of import log_any_of
from rfsense.stats.registry import law


def whitened_energy(setting: Setting) -> Detector:
    """−ln p of the stronger of two tests, which in noise are independent. It is exponential under H0."""
    if setting.antennas > 1:
        raise InputError("whitened-energy is for one antenna; use whitened-eigenvalue or energy")
    noise, baseline = setting.learn_receiver()
    bands, length = learn_bands(setting.noise_blocks(), noise), setting.length

    def measure(blocks: Array) -> Array:
        white = noise.filtered(blocks)[:, 0]
        power = energy(white, -1)[:, None] / (length * noise.covariance.real)
        return np.hstack([power, bands.measure(white)]) if bands else np.asarray(power)

    def judge(measured: Array) -> Judgement:
        power = measured[:, 0]
        gain = follow_gain(np.nan_to_num(power), length, baseline)
        log_p = gain.log_p_values(power)
        if bands:
            log_p = log_any_of(np.fmin(log_p, bands.log_p_values(measured[:, 1:], length)), 2)
        return Judgement(np.where(np.isnan(power), np.nan, -log_p), tuple(_doubts(gain, power)))

    return GainFollowing(measure, law("energy", n=1), judge, lambda: measure(setting.noise_blocks()))


def _doubts(gain: Gain, power: Array) -> Iterator[str]:
    advice = "would look the same; if the gain is fixed, use `method='energy'`"
    if gain.drift_db:
        yield (
            f"the recording's floor drifts by {gain.drift_db:.1f} dB, and this was followed as receiver "
            f"gain. A weak signal that resembles the noise and fades in and out as slowly {advice}"
        )
    if gain.rise_db:
        yield (
            f"the recording's floor is {gain.rise_db:.1f} dB above the noise reference, and this was taken "
            f"for receiver gain. A signal that never stops and resembles the noise {advice}"
        )
    fallen = int(gain.has_fallen(power).sum())
    if fallen > 2 + 1e-3 * len(power):  # far more than chance
        yield (
            f"the gain fell in {fallen:,} blocks, which were judged by their spectrum alone; a signal that "
            "resembles the noise would not have shown there"
        )
