"""From a recording to the blocks that hold a signal."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_positive, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.status import Status
from rfsense.core.types import Array, Progress
from rfsense.noise.blocks import LARGEST_BLOCK, Blocks, check_alive, dead_antennas, reference_pieces
from rfsense.noise.diagnostics import about_skipped
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.spectrum.sensing import advice
from rfsense.spectrum.sensing.methods import METHODS, choose_method
from rfsense.spectrum.sensing.result import OccupiedBlock, SenseResult
from rfsense.spectrum.sensing.setting import Judgement, Setting, judge
from rfsense.stats import calibration
from rfsense.stats.detector import Detector
from rfsense.stats.laws.base import Law
from rfsense.stats.rates import exceeds_chance
from rfsense.stats.whitening import inverse_root


def sense(
    recording: RecordingLike,
    block: int = 256,
    *,
    noise: RecordingLike | None = None,
    noise_power: ArrayLike | None = None,
    method: str | None = None,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    sample_rate: float | None = None,
    template: RecordingLike | None = None,
    ofdm: tuple[int, int] | None = None,
    calibrate: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> SenseResult:
    """Test each block of snapshots: receiver noise alone (H0), or noise and a transmitter (H1).

    With several antennas, the default's statistic is the largest eigenvalue over the trace of the block's
    covariance, after whitening in time and across antennas. Its law is that of a Wishart matrix, widened for
    the error of the noise's estimate. With one antenna, the whitened power is tested against the receiver's
    floor (a Gamma law) and each band's power against the rest (a Beta prime law), and the statistic is −ln p
    of the two together.

    Args:
        recording: ``([captures,] antennas, samples)``, as an array, a `Recording` or a path.
        block: The snapshots in one test; 256 by default.
        noise: A noise-only recording from the same receiver, shaped alike. Without it or `noise_power` the
            noise is learnt from the quietest blocks, and only changes can be seen.
        noise_power: The power of white noise, if known: a number, ``(antennas,)``, or a covariance. None by
            default.
        method: A name in `rfsense spectrum sense`'s help. By default `whitened-eigenvalue`, or
            `whitened-energy` for one antenna.
        pfa: The false-alarm probability of one test; 1e-3 by default.
        false_alarms_per_hour: The same as a rate in time, in place of `pfa`. It needs the sample rate. None by
            default.
        sample_rate: Snapshots a second; by default what the file or its name says.
        template: The waveform that `matched-filter` looks for, ``(samples,)``, no longer than a block. None by
            default.
        ofdm: The samples in a symbol and in its prefix, for `cyclic-prefix`; none by default.
        calibrate: Take the threshold from the statistic's values on `noise`, in place of its law. Off by
            default.
        jobs: Threads; every core by default.
        progress: Called with the tests done and their total, which is None for a pipe. None by default.

    Returns:
        The flagged blocks, the verdict, and the statistic of every block with its law.

    References:
        P. Bianchi, M. Debbah, M. Maida and J. Najim, "Performance of statistical tests for single-source
        detection using random matrix theory", IEEE Transactions on Information Theory, 2011.

    >>> import rfsense
    >>> scene = rfsense.spectrum.simulate_sensing(antennas=4, snr_db=-3, seed=1)
    >>> found = rfsense.spectrum.sense(scene.samples, 256, noise=scene.noise, pfa=1e-6)
    >>> found.status, [each.block for each in found.detections] == scene.truth["occupied_blocks"]
    ('occupied', True)
    """
    source = Blocks(as_recording(recording, sample_rate))
    rate = source.recording.sample_rate
    block = _check_block(source, block)
    pfa = resolve_pfa(pfa, false_alarms_per_hour, rate and rate / block, default=1e-3)
    if noise is not None and noise_power is not None:
        raise InputError("`noise` and `noise_power` both describe the noise; give only one")
    reference = None if noise is None else _open_reference(noise, source)
    optional = {"noise_power": noise_power, "template": template, "ofdm": ofdm}
    given = [name for name, value in optional.items() if value is not None]
    setting = Setting(
        choose_method(method, source.antennas, given),
        pfa,
        _sample(source, block, is_learnt_from=reference is None),
        None if reference is None else reference_pieces(reference, block),
        None if noise_power is None else _covariance(noise_power, source.antennas),
        None if template is None else np.atleast_1d(np.squeeze(as_recording(template))),
        ofdm,
    )
    if source.is_real and (template is not None or ofdm is not None):
        raise InputError(
            f"{setting.method} needs I/Q samples, and these are real; mix them down to baseband first"
        )
    detector = METHODS[setting.method](setting)
    if calibrate:
        detector = replace(detector, law=_calibration(detector, reference, block, jobs))
    detector.law.threshold(pfa)  # an impossible rate is refused before the long part
    judged = _measure(detector, source, block, jobs, progress)
    return _result(judged, detector, setting, source, reference, block)


def _check_block(source: Blocks, block: int) -> int:
    least = 3 if source.is_real else 1  # three real samples make one snapshot
    most = LARGEST_BLOCK // source.antennas
    if not least <= block <= most or block % 1:
        raise InputError(f"`block` is {block}; give a whole number of snapshots from {least} to {most:,}")
    return int(block)


def _sample(source: Blocks, block: int, is_learnt_from: bool) -> Array:
    """Blocks from all over the recording. A few will do if they only have to show that every antenna is alive."""
    if not is_learnt_from:
        few = source.sample(block, runs=2)
        if not dead_antennas(few):
            return few
    sample = source.sample(block)
    if not len(sample):
        raise InputError(
            f"a block of {block:,} is longer than the {source.samples:,} samples of shape "
            f"{source.recording.shape}; give a shorter `block`, with samples along the last axis"
        )
    check_alive(sample)
    return sample


def _open_reference(noise: RecordingLike, source: Blocks) -> Blocks:
    reference = Blocks(as_recording(noise))
    if reference.antennas != source.antennas:
        raise InputError(
            f"the noise reference has {reference.antennas} antennas (shape {reference.recording.shape}) but "
            f"the recording has {source.antennas}; record both with the same antennas"
        )
    if reference.is_real != source.is_real:
        raise InputError(
            "of the recording and its noise reference, one is real and one I/Q; record both alike"
        )
    ours, theirs = source.recording.sample_rate, reference.recording.sample_rate
    if ours and theirs and not math.isclose(ours, theirs, rel_tol=1e-3):
        raise InputError(
            f"the noise reference has {theirs:g} samples a second, not {ours:g}; record both alike"
        )
    return reference


def _covariance(noise_power: ArrayLike, antennas: int) -> Array:
    given = np.asarray(noise_power)
    if given.shape not in ((), (antennas,), (antennas, antennas)):
        raise InputError(
            f"noise_power has shape {given.shape}; give one power, or one for each of {antennas} antennas"
        )
    if given.ndim < 2:
        check_positive(float(given.real.min()), "`noise_power`")
    covariance = np.asarray(given if given.ndim == 2 else given * np.eye(antennas), complex)
    inverse_root(covariance)
    return covariance


def _calibration(detector: Detector, reference: Blocks | None, block: int, jobs: int | None) -> Law:
    if reference is None:
        raise InputError("`calibrate` takes the threshold from a noise recording; give `noise`")
    values = _measure(detector, reference, block, jobs, None).values
    return calibration.calibrate(values[~np.isnan(values)], lower_tail=detector.law.lower_tail)


def _measure(
    detector: Detector, source: Blocks, block: int, jobs: int | None, progress: Progress | None
) -> Judgement:
    """The statistic of every block; NaN where it cannot be judged."""

    def measure(blocks: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            values = np.asarray(detector.statistic(blocks))
        maybe_zero = np.flatnonzero(blocks[:, 0, 0] == 0)
        values[maybe_zero[~blocks[maybe_zero].any(axis=(1, 2))]] = np.nan
        return values

    parts, done = [], 0
    for part in ordered_map(measure, source.chunks(block), jobs):
        parts.append(part)
        done += len(part)
        if progress:
            progress(done, source.count(block))
    if not parts:
        raise InputError(f"the noise reference is shorter than a block of {block:,}; give a longer one")
    return judge(detector, np.concatenate(parts))


def _detections(values: Array, null: Law, pfa: float, block: int, rate: float | None) -> list[OccupiedBlock]:
    """The blocks whose statistics, ``(captures, blocks)``, are past the threshold."""
    captures, blocks = np.nonzero(null.detects(values, pfa))
    flagged = values[captures, blocks]
    p_values = np.minimum(null.p_value(flagged), pfa)
    starts = (blocks * block / rate).tolist() if rate else [None] * len(blocks)
    columns = captures.tolist(), blocks.tolist(), starts, flagged.tolist(), p_values.tolist()
    return list(map(OccupiedBlock, *columns))


def _result(
    judged: Judgement,
    detector: Detector,
    setting: Setting,
    source: Blocks,
    reference: Blocks | None,
    block: int,
) -> SenseResult:
    values, pfa = judged.values.reshape(source.captures, -1), setting.pfa
    rate = source.recording.sample_rate
    null = detector.law
    detections = _detections(values, null, pfa, block, rate)
    changes_only = setting.learnt is not None and reference is None
    skipped = int(np.isnan(values).sum())
    status = Status.of(
        exceeds_chance([each.p_value for each in detections], values.size, pfa),
        conclusive=not (changes_only or skipped or judged.doubts),
        found=Status.OCCUPIED,
    )
    return SenseResult(
        source=source.recording.source,
        method=setting.method,
        basis=null.basis if setting.exact or null.basis == "calibrated" else "approximate",
        pfa=pfa,
        tests=values.size,
        detections=detections,
        status=status,
        occupancy=len(detections) / values.size,
        threshold=null.threshold(pfa),
        lower_tail=null.lower_tail,
        noise=advice.noise_source(setting),
        changes_only=changes_only,
        antennas=source.antennas,
        block=block,
        effective_block=setting.length / (setting.baseline.widening if setting.baseline else 1),
        skipped=skipped,
        sample_rate=rate,
        statistics=values,
        law=null,
        warnings=(
            *advice.about_files(source, reference),
            *advice.about_noise(setting, detector),
            *judged.doubts,
            *about_skipped(skipped, values.size, "blocks"),
        ),
    )
