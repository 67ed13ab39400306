"""`detect`: a whole recording, from its file to one answer and a timeline."""

from contextlib import suppress
from dataclasses import replace

from rfsense.core.checks import check_choice, resolve_pfa
from rfsense.core.errors import InputError
from rfsense.core.types import PathLike, Progress
from rfsense.presence.detection.features.spectrum import HIGHEST_HZ
from rfsense.presence.detection.search import Search, search_of
from rfsense.presence.detection.stitching import judge_recording
from rfsense.presence.methods import AHPD_METHODS, DEFAULT_METHOD, DEFAULT_PFA, METHODS
from rfsense.presence.paper.ahpd import ahpd_presence
from rfsense.presence.paper.model import Model, load_model
from rfsense.presence.result import PresenceResult
from rfsense.presence.sensors.frames import Frames, open_frames
from rfsense.presence.sensors.range_axis import Layout
from rfsense.recordings import RecordingLike
from rfsense.recordings import open as open_recording

#: A frame a second can count this many breaths a minute, a little under the Nyquist rate of 30.
_COUNTED_PER_HZ = 28


def detect(
    recording: RecordingLike,
    frame_rate: float | None = None,
    *,
    pfa: float | None = None,
    false_alarms_per_hour: float | None = None,
    within: tuple[float, float] | None = None,
    layout: Layout | None = None,
    sensor: str | None = None,
    fixed: bool = False,
    method: str = DEFAULT_METHOD,
    model: Model | PathLike | None = None,
    progress: Progress | None = None,
) -> PresenceResult:
    """Say whether someone breathes or moves in a recording, where, and how fast they breathe.

    H0: the frames hold still echoes, machines, hum and noise, and the radar may drift, shake or change its gain.
    H1: some range also holds breathing of 6 to 120 a minute, or someone who moves. One test is one recording.

    Several statistics share the false-alarm probability. A walk is a count of even strides (a binomial law), and other
    motion the variance within half a second (a Gamma law). Strong breathing is the autocorrelation of the chest's
    waveform (a simulated law). Weak breathing is a spectral line or band over a model of the noise (F laws).

    Args:
        recording: A path, a recording or an array, real or complex, with the axes that `sensor` names. A frame
            that is all NaN or all zero counts as lost.
        frame_rate: Frames a second. Needed unless the file states it or has time stamps.
        pfa: The chance of a detection in an empty recording; 1e-3 by default.
        false_alarms_per_hour: The same, for recordings like this one made end to end. None by default.
        within: The nearest and farthest range to search: metres if the range axis is known, else bins. All by
            default.
        layout: The range axis and the order of the axes, where the file does not tell. By default the file alone
            does.
        sensor: ``pulsed`` for (frames, [sweeps,] range bins), ``cw`` for one series, ``fmcw`` for
            (frames, [[antennas,] chirps,] beat samples), or ``csi`` for (packets, [antennas,] subcarriers). By
            default it is what the file says, else ``cw`` for a vector and ``pulsed`` for anything else.
        fixed: The radar does not move, so an echo that moves alone is no wall; False by default.
        method: ``breathing`` (the default), or the published ``ahpd`` or ``ahpd-corrected``, which set no
            false-alarm rate.
        model: What `train` returned, or its file, to use in place of `method`; none by default.
        progress: Called with the frames done and their total; none by default.

    Returns:
        The status, the people found, and for a recording of a minute or more a timeline.

    References:
        For ``ahpd``: Jiya, Oluwafemi and Ajisegiri, "Optimized human detection in NLOS scenarios using hybrid
        dimensionality reduction and SVM with UWB signals", TELKOMNIKA 23(5), 2025. The default is rfsense's own,
        and the manual's page on presence describes it.

    Example:
        >>> from rfsense import presence
        >>> scene = presence.simulate([presence.Person(range_m=2.4, breaths_per_minute=12)], seed=1)
        >>> layout = presence.Layout(bin_length=scene.bin_length)
        >>> result = presence.detect(scene.samples, scene.frame_rate, layout=layout)
        >>> result.status, [(round(d.range_m, 1), round(d.breaths_per_minute)) for d in result.detections]
        ('detected', [(2.4, 12)])
    """
    layout = layout or Layout()
    check_choice(method, METHODS, "`method`")
    is_default = model is None and method == DEFAULT_METHOD
    if not is_default and sensor not in (None, "pulsed"):
        raise InputError("the paper's methods take a pulsed radar's frames; leave out `sensor`")
    frames = open_frames(recording, layout.axes, sensor if is_default else "pulsed", keeps_nan=is_default)
    if model is not None:
        if method != DEFAULT_METHOD or within is not None:
            raise InputError("a model judges whole frames in its own way; leave out `method` and `within`")
        trained = model if isinstance(model, Model) else load_model(model)
        known_rate = frames.frame_rate(frame_rate) if frame_rate is not None else None
        return trained.detect(frames, known_rate, frames.ranges(layout))
    search = search_of(frames, frame_rate, layout, within, fixed)
    if method in AHPD_METHODS:
        return ahpd_presence(frames, search, method)
    pfa = resolve_pfa(pfa, false_alarms_per_hour, search.frame_rate / frames.slots, DEFAULT_PFA)
    # A file of several sessions or sensors is not empty if only its largest is. They share the false alarms.
    others = list(frames.recording.metadata.get("other_frames", ())) if frames.recording.paths else []
    share = pfa / (1 + len(others))
    result = _by_default_method(frames, search, share, within is not None, progress)
    if not result.present:
        for name in others:
            other = open_recording(frames.recording.source, var=str(name))
            with suppress(InputError):  # its frames may be too slow, or lie outside `within`
                found = detect(other, frame_rate, pfa=share, within=within, layout=layout, fixed=fixed)
                if found.present:
                    result = replace(found, warnings=(f"this is the answer for {name}", *found.warnings))
                    break
    return replace(result, pfa=pfa) if others else result


def _by_default_method(
    frames: Frames, search: Search, pfa: float, is_limited: bool, progress: Progress | None
) -> PresenceResult:
    """The default method's result. The search `is_limited` if the caller chose its range."""
    verdict, timeline = judge_recording(frames, search, pfa, progress)
    rate, warnings = search.frame_rate, [*frames.warnings, *verdict.warnings]
    if is_limited and search.ranges is None:
        first, last = search.bins
        warnings.append(f"the range axis is unknown, so `within` was read as bins {first} to {last}")
    if 1 <= rate < 2 * HIGHEST_HZ:
        fastest = _COUNTED_PER_HZ * rate
        warnings.append(f"at this frame rate, breathing faster than {fastest:.0f} a minute is miscounted")
    return PresenceResult(
        source=frames.recording.source,
        method=DEFAULT_METHOD,
        basis="approximate",
        pfa=pfa,
        tests=1,
        detections=verdict.detections,
        status=verdict.status,
        reason=verdict.reason,
        weakest_breathing=verdict.weakest_breathing,
        frame_rate=rate,
        duration_s=frames.slots / rate,
        sensor=frames.front_end.sensor,
        machines=verdict.machines,
        timeline=timeline,
        view=verdict.view,
        warnings=tuple(warnings),
    )
