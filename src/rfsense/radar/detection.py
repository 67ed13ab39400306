"""`rfsense.radar.detect`: from pulses to targets."""

from collections.abc import Sequence

from rfsense.core.checks import choose, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.parallel import worker_count
from rfsense.core.types import Progress
from rfsense.radar.methods import DEFAULT_METHOD, METHODS
from rfsense.radar.pipeline.cube import Cube
from rfsense.radar.pipeline.plan import Plan, make_plan
from rfsense.radar.pipeline.search import Search
from rfsense.radar.pipeline.settings import Interferer, Processing, Radar
from rfsense.radar.pipeline.units import Units
from rfsense.radar.results import RadarResult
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
    jobs: int | None = None,
    progress: Progress | None = None,
) -> RadarResult:
    """Test every range cell, block of pulses and steering vector for a target.

    H0: the block holds clutter and noise, shaped like those of its training cells but of any power.
    H1: it also holds an echo at this Doppler and spatial frequency, of unknown amplitude.

    Args:
        recording: An array, a path or what `rfsense.open` returns. Files are read a part at a time.
        axes: The array's axes in order, from ``range``, ``pulse``, ``antenna`` and ``frame``.
        cpi: Pulses in a block. By default all of them, or 8 for a single range cell.
        pfa: The false-alarm probability of one test; 1e-6 by default.
        false_alarms_per_hour: In place of `pfa`; needs the pulse rate.
        method: ``tyler-ace-power``, ``tyler-ace``, ``kelly``, ``amf``, ``ace``, ``rao``, ``residual-ratio``,
            ``power-pooling``, ``constrained-glrt``, or an FFT with ``ca-cfar``, ``go-cfar``, ``so-cfar`` or
            ``os-cfar``.
        training: A recording without targets, with the same axes, to take the training cells from.
        interferers: Known sources to ignore.
        radar: Its parameters, for pulse compression, FMCW and physical units.
        processing: Overrides of the training window, the reduction and the estimator.
        sample_rate: That of fast time or, without a range axis, the pulse rate.
        jobs: Threads; all cores by default. The result does not depend on it.
        progress: Called with the segments done and their number.

    Returns:
        Every test over its threshold, and the targets that they make.

    >>> from rfsense import radar
    >>> scene = radar.simulate(targets=[radar.Target(range=100, doppler=0.25, snr_db=25)], seed=1)
    >>> result = radar.detect(scene.samples, "range,pulse")
    >>> result.targets[0].range, result.targets[0].doppler
    (100, 0.25)
    """
    chosen, radar = choose(method, METHODS, "method"), radar or Radar()
    worker_count(jobs)
    cube = Cube(as_recording(recording, sample_rate), axes, cpi, radar)
    source = None if training is None else _training_cube(training, cube, axes)
    plan = make_plan(source or cube, chosen, interferers, processing or Processing())
    units = Units.of(cube)
    rate = resolve_pfa(
        pfa, false_alarms_per_hour, _test_rate(cube, plan, units, false_alarms_per_hour), DEFAULT_PFA
    )
    return Search(cube, source, plan, rate, jobs).run(progress)


def _training_cube(training: RecordingLike, cube: Cube, axes: str | Sequence[str] | None) -> Cube:
    recording = as_recording(training)
    source = Cube(recording, axes, cube.pulses, cube.radar, role=f"`training` {recording.source}: ")
    if source.antennas != cube.antennas:
        raise InputError(
            f"`training` {recording.source} has {source.antennas} antennas and the recording {cube.antennas}; "
            "give training data from the same radar"
        )
    return source


def _test_rate(cube: Cube, plan: Plan, units: Units, false_alarms_per_hour: float | None) -> float | None:
    """Tests a second, if the rate was asked for in time."""
    if false_alarms_per_hour is None:
        return None
    if units.block_s is None:
        raise InputError(
            "`false_alarms_per_hour` needs to know how long a block lasts; give `prf` (for a single cell, "
            "`sample_rate`) and data without a frame axis, or use `pfa`"
        )
    return cube.ranges * plan.beams.tested.size / units.block_s
