"""The default for several antennas: the share of the whitened power that lies in its strongest direction."""

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.balance import CERTAIN, ONLY_GAIN, Balance, equalise, is_less_coherent
from rfsense.noise.gain import GAIN_TOLERANCE, in_sample
from rfsense.spectrum.sensing.setting import GainFollowing, Judgement, Setting
from rfsense.stats.detector import Detector
from rfsense.stats.gram import STATISTICS, congruence
from rfsense.stats.registry import law

#: Blocks with a p-value under this, or under `pfa`, are tried with the antennas' gains equalised too.
_SUSPECT = 0.05


def whitened_eigenvalue(setting: Setting) -> Detector:
    """The largest eigenvalue over the trace, after whitening in time and across antennas."""
    setting.need_antennas()
    noise, baseline = setting.learn_receiver()
    n, length, covariance = setting.antennas, setting.length, noise.covariance
    m, k, least = length / baseline.widening, noise.snapshots / baseline.widening, min(n, length)
    if setting.reference is None:
        null = law("scaled-max-eigenvalue", n=n, m=max(round(in_sample(m, k)), least))
    else:
        null = law("whitened-eigenvalue", n=n, m=max(round(m), least), k=max(round(k), 4 * n))
    suspect, threshold = null.threshold(max(setting.pfa, _SUSPECT)), null.threshold(setting.pfa)

    certain = null.threshold(min(setting.pfa, CERTAIN))

    def share(matrices: Array) -> Array:
        return np.asarray(STATISTICS["scaled-max-eigenvalue"](congruence(noise.whitener, matrices)))

    def measure(blocks: Array) -> Array:
        matrices = noise.gram(blocks)
        measured = np.zeros((len(blocks), 3 + n))
        measured[:, :2], measured[:, 3:] = share(matrices)[:, None], noise.relative_power(matrices) / length
        if (chosen := measured[:, 0] > suspect).any():
            measured[chosen, 1] = share(equalise(matrices[chosen], covariance))
            measured[chosen, 2] = is_less_coherent(matrices[chosen], covariance, m)
        return measured

    def judge(measured: Array) -> Judgement:
        plain, equalised, less_coherent = measured[:, :3].T
        balance = Balance(np.nan_to_num(measured[:, 3:]), length, baseline)
        moved = balance.gains_moved((plain > suspect) & (equalised < np.minimum(plain, certain)))
        values, doubts = np.where(moved, equalised, plain), []
        # Less power and less coherence mean that a source of the noise has stopped, so the model does not hold.
        values[balance.has_fallen((values > threshold) & (less_coherent > 0))] = np.nan
        if np.count_nonzero(moved & (plain > threshold) & (equalised <= threshold)) > 2 * setting.pfa * len(
            values
        ):
            doubts.append(ONLY_GAIN)
        is_busy = np.mean(values > threshold) > 0.5
        if baseline.snapshots and not is_busy and (gain := balance.common_gain) > GAIN_TOLERANCE:
            doubts.append(
                f"the recording's floor is {to_db(gain):.1f} dB above the noise reference, and this was taken "
                "for receiver gain. Signals that never stop and come from every direction would look the "
                "same; if the gain is fixed, use `method='energy'`"
            )
        return Judgement(values, tuple(doubts))

    return GainFollowing(measure, null, judge)
