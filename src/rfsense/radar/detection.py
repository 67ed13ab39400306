"""`rfsense.radar.detect`: from pulses to targets."""

import math
from collections.abc import Callable, Sequence

from rfsense.core.checks import choose, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.parallel import worker_count
from rfsense.core.types import Progress
from rfsense.radar.fmcw.search import frame_shape, has_fmcw_frames, search_frames
from rfsense.radar.gathering import Gate, Gatherer
from rfsense.radar.methods import DEFAULT_METHOD, METHODS
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.plan import make_plan
from rfsense.radar.pipeline.search import Search
from rfsense.radar.pipeline.settings import Interferer, Processing, Radar
from rfsense.radar.pipeline.units import Units
from rfsense.radar.results import Detections, RadarResult
from rfsense.recordings.frames import FramePipe
from rfsense.recordings.opening import RecordingLike, as_recording

DEFAULT_PFA = 1e-6


def detect(
    recording: RecordingLike,
    axes: str | Sequence[str] | None = None,
    *,
    cpi: int | None = None,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    method: str = DEFAULT_METHOD,
    training: RecordingLike | None = None,
    interferers: Sequence[Interferer] = (),
    radar: Radar | None = None,
    processing: Processing | None = None,
    sample_rate: float | None = None,
    range_m: tuple[float, float] | None = None,
    moving_only: bool = False,
    on_targets: Callable[[Detections], None] | None = None,
    keep: bool = True,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> RadarResult:
    """Test every range cell, block of pulses and steering vector for a target.

    H0: the block holds clutter and noise, shaped like those of its training cells but of any power.
    H1: it also holds an echo at this Doppler and spatial frequency, of unknown amplitude.

    The default shares `pfa` among several tests. The main statistic is −(N − 1)·ln(1 − ACE) − ln r, where ACE is
    the share of the energy of N channels that lies along the steering vector, after whitening by Tyler's estimate,
    and r is the rank of the cell's whitened power in the scene. Its law is calibrated on the scene's own cells.
    Beside it are ordered-statistic tests of the adaptive filter's power and of a windowed FFT's, with the law of
    Gaussian noise or, in spiky clutter, that of a fitted log-normal texture.

    Args:
        recording: An array, a path or what `rfsense.open` returns. Files are read a part at a time.
        axes: The array's axes in order, from ``range``, ``pulse``, ``antenna`` and ``frame``. By default they are
            those that a radar's own file states.
        cpi: Pulses in a block. By default all of them, or 8 for a single range cell.
        pfa: The false-alarm probability of one test; 1e-6 by default.
        false_alarms_per_hour: In place of `pfa`; needs the pulse rate. None by default.
        method: ``tyler-ace-power`` (the default), ``tyler-ace``, ``kelly``, ``amf``, ``ace``, ``rao``,
            ``residual-ratio``, ``power-pooling``, ``constrained-glrt``, or an FFT with ``ca-cfar``, ``go-cfar``,
            ``so-cfar`` or ``os-cfar``.
        training: A recording without targets, with the same axes, to take the training cells from. By default they
            come from `recording`.
        interferers: Known sources to ignore; none by default.
        radar: Its parameters, for pulse compression, FMCW and physical units. By default they are what the file
            states.
        processing: Overrides of the training window, the reduction and the estimator; none by default.
        sample_rate: That of fast time or, without a range axis, the pulse rate. By default it is what the file
            states.
        range_m: Keep only cells from this range to that one, in metres or, if those are unknown, in cells. All by
            default.
        moving_only: Leave out what stands still; False by default.
        on_targets: Called with each FMCW frame's targets as soon as it is done; for other data, once at the end.
            None by default.
        keep: With False the result lists nothing, so that an endless pipe needs no memory; True by default.
        jobs: Threads; all cores by default. The result does not depend on it.
        progress: Called with the segments done and their number; none by default.

    Returns:
        Every test over its threshold, and the targets that they make.

    References:
        Kraut and Scharf, "The CFAR adaptive subspace detector is a scale-invariant GLRT", IEEE Trans. SP, 1999.
        Tyler, "A distribution-free M-estimator of multivariate scatter", Annals of Statistics, 1987. Rohling,
        "Radar CFAR thresholding in clutter and multiple target situations", IEEE Trans. AES, 1983.

    >>> from rfsense import radar
    >>> scene = radar.simulate(targets=[radar.Target(range=100, doppler=0.25, snr_db=25)], seed=1)
    >>> result = radar.detect(scene.samples, "range,pulse")
    >>> result.targets[0].range, result.targets[0].doppler
    (100, 0.25)
    """
    chosen, overrides = choose(method, METHODS, "method"), processing or Processing()
    worker_count(jobs)
    cube = Cube(as_recording(recording, sample_rate), axes, cpi, radar or Radar())
    is_plain_default = (
        chosen.is_default and training is None and not interferers and overrides == Processing()
    )
    by_frames = is_plain_default and has_fmcw_frames(cube)
    if isinstance(cube.recording, FramePipe) and not by_frames:
        cube = Cube(cube.recording.collected(), axes, cpi, cube.radar)
    units = Units.of(cube)
    gate = Gate.of(cube, units, range_m, moving_only)
    if by_frames:
        shape, steering_vectors = frame_shape(cube), cube.pulses * math.prod(cube.aperture.shape)
    else:
        source = None if training is None else _training_cube(training, cube, axes)
        plan = make_plan(source or cube, chosen, interferers, overrides)
        shape, steering_vectors = plan.beams.grid.shape, plan.beams.tested.size
    gatherer = Gatherer(shape, units, gate, on_targets, keep)
    block_tests = len(cube.tested_ranges) * steering_vectors * gatherer.share(cube)
    rate = resolve_pfa(
        pfa, false_alarms_per_hour, _test_rate(block_tests, units, false_alarms_per_hour), DEFAULT_PFA
    )
    if by_frames:
        return search_frames(cube, rate, gatherer, jobs, progress)
    return Search(cube, source, plan, rate, jobs).run(gatherer, progress)


def _training_cube(training: RecordingLike, cube: Cube, axes: str | Sequence[str] | None) -> Cube:
    recording = as_recording(training)
    recording = recording.collected() if isinstance(recording, FramePipe) else recording
    source = Cube(recording, axes, cube.pulses, cube.radar, role=f"`training` {recording.source}: ")
    if source.antennas != cube.antennas:
        raise InputError(
            f"`training` {recording.source} has {source.antennas} antennas and the recording {cube.antennas}; "
            "give training data from the same radar"
        )
    return source


def _test_rate(block_tests: float, units: Units, false_alarms_per_hour: float | None) -> float | None:
    """Tests a second, if the rate was asked for in time."""
    if false_alarms_per_hour is None:
        return None
    if not units.mean_block_s:
        raise InputError(
            "`false_alarms_per_hour` needs to know how long a block lasts; give `prf` (for a single cell, "
            "`sample_rate`) or for several frames `frame_rate`, or use `pfa`"
        )
    return block_tests / units.mean_block_s
