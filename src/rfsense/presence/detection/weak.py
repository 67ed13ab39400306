"""The search for weak breathing: peaks and movement in steadied cells, and what they are not allowed to count."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfsense.core.types import Array
from rfsense.presence.detection.breathers import Breathers
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.evidence import NEAR_MISS, Evidence
from rfsense.presence.detection.machines import Vibration, remove_vibrations
from rfsense.presence.detection.noise import SlowNoise, fit_noise
from rfsense.presence.detection.peaks import find_peaks
from rfsense.presence.detection.people import Finding, gather_people
from rfsense.presence.detection.spectrum import (
    HIGHEST_HZ,
    Spectrum,
    middle,
    slow_spectrum,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.steadying import Steadied, steady
from rfsense.presence.detection.stretch import Stretch
from rfsense.presence.detection.witnesses import find_turning
from rfsense.presence.sensors.hum import Sharing, sharing
from rfsense.presence.sensors.steadiness import is_steady
from rfsense.signals.series import squared

#: In less time than this, a peak is believed only if it has three cycles or more.
_SHORTEST_FOR_SLOW_PEAKS_S = 15
#: What may be a person leaves a doubt at this p-value, however many false alarms the user would accept.
_DOUBT = 1e-3
_TOO_FAST = (
    "a faint rhythm of over 75 a minute may be an infant, a heart or a machine; record nearer or for longer"
)
_UNEVEN_HUM = (
    "nearly every range shows one steady rhythm, which may be hum or a chest's echoes; "
    "record again at another frame rate, which moves hum but not breathing"
)
_UNSURE_MOVEMENT = "something changes slowly, which may be a person or drift; record for longer"
RESTLESS = (
    "something moves too fast or too unevenly for breathing to show, and may be a person; "
    "record again for 30 s or more, or give `fixed=True` if the radar stood still"
)


@dataclass(frozen=True)
class WeakSearch:
    """What the search found. If nobody, `weakest` has the amplitude and the SNR that would have shown.

    `rigid` says that the whole scene moves as one.
    """

    findings: list[Finding]
    doubt: str | None
    start_s: float
    scene: Steadied
    vibrations: list[Vibration]
    rigid: bool
    weakest: tuple[float, float] | None


def search_weak(whole: Stretch, strong: Breathers, searched: Array, pfa: float) -> WeakSearch:
    """Search the calm part of a stretch, in the cells that `strong` breathers have left."""
    stretch, coefficients, rate = whole, strong.rest, whole.frame_rate
    calm, has_range = whole.calm, whole.front_end.has_range
    if calm.stop - calm.start < len(coefficients) and calm.stop - calm.start >= 5 * rate:
        stretch = replace(whole, cells=whole.cells.during(calm))
        coefficients = (
            to_coefficients(to_series(coefficients)[calm]) if strong.taken.any() else stretch.coefficients
        )
    start_s = 0.0 if stretch is whole else calm.start / rate
    cells, searched = stretch.cells, searched & ~strong.taken
    power = stretch.power if coefficients is stretch.coefficients else squared(coefficients)
    moving, vibrations = remove_vibrations(coefficients, power, rate, ~strong.taken)
    shaking = sum((nearby_maximum(line.power) for line in vibrations), np.zeros(len(cells.still)))
    no_reference = strong.taken if has_range else np.ones(len(searched), bool)
    scene = steady(cells, slow_spectrum(moving, cells.still, rate), shaking, no_reference, whole.fixed)
    spectrum = scene.spectrum
    noise = fit_noise(scene, shaking, whole.fixed, has_range)
    movement = noise.find_movement(searched) if has_range else find_turning(spectrum)
    evidence, peaks = [item for item in movement if item.p_value <= pfa], []
    if not (evidence and _has_no_rate(spectrum)):
        seen = searched & ~scene.blind
        is_unfiltered = whole.front_end.sensor == "pulsed" and cells.columns[-1] == len(searched) - 1
        peaks = find_peaks(noise, seen, seen & ~scene.suspect & is_unfiltered, pfa)
        peaks = [item for item in peaks if not _is_artefact(item, scene, vibrations, rate)]
    evidence, unsure = _sifted(evidence + peaks, noise, cells.hum_hz, pfa)
    findings = [
        _delayed(person, start_s)
        for person in gather_people(evidence, spectrum, searched, stretch)
        # Motion that may be the radar's own counts as a person only if its breaths can be counted.
        if (person.rate or not scene.suspect[person.cell])
        and not (
            _is_multipath(person.cell, whole, strong)
            or whole.is_machine(person.cell)
            or stretch.is_passed(person.cell)
        )
    ]
    doubt = scene.doubt or (_UNEVEN_HUM if cells.hum_is_uneven else unsure)
    if not (findings or doubt) and noise.is_restless(searched):
        doubt = RESTLESS if has_range else _UNSURE_MOVEMENT
    weakest = None
    if has_range and not (findings or strong.findings or doubt):
        least = noise.weakest(searched, pfa)
        weakest = cells.unit * (2 * least) ** 0.5, least / (spectrum.typical_floor * spectrum.frames)
    return WeakSearch(findings, doubt, start_s, scene, vibrations, noise.is_rigid, weakest)


def _sifted(
    evidence: list[Evidence], noise: SlowNoise, hum_hz: float | None, pfa: float
) -> tuple[list[Evidence], str | None]:
    """The evidence that is significant and a person's, and the doubt that the rest leaves."""
    scene, doubt = noise.scene, None
    kept: list[Evidence] = []
    hums = [hum_hz] if hum_hz else []
    for item in sorted(evidence, key=lambda item: item.p_value):
        if (p_value := item.p_value) > pfa:
            is_near_miss = item.is_suspect and (
                p_value < NEAR_MISS or noise.seems_quiet or not noise.has_range
            )
            doubt = doubt or (_UNSURE_MOVEMENT if is_near_miss else None)
        elif item.test == "movement":
            kept.append(item)
        elif _may_be_machine(item, scene.spectrum):
            doubt = doubt or (_TOO_FAST if p_value < _DOUBT else None)
        elif any(
            abs(item.hz - hz) < max(1.2 / scene.spectrum.duration_s, (item.high_hz - item.low_hz) / 2)
            for hz in hums
        ):
            doubt = doubt or (_UNEVEN_HUM if p_value < _DOUBT else None)
        elif (
            # What stands out of a band that holds a person is theirs too, or someone else's.
            any(known.low_hz <= item.hz <= known.high_hz and known.test != "movement" for known in kept)
            or not noise.has_range
            or scene.suspect[item.cell]
            or not (shared := _sharing(item, scene.spectrum))
        ):
            kept.append(item)
        else:
            hums.append(item.hz)
            doubt = doubt or (_UNEVEN_HUM if shared == "clear" and item.is_suspect else None)
    return kept, doubt


def _delayed(person: Finding, seconds: float) -> Finding:
    if not seconds or person.waveform is None:
        return person
    pauses = person.pauses and [(start + seconds, end + seconds) for start, end in person.pauses]
    return replace(person, pauses=pauses, waveform=person.waveform + np.array([[seconds], [0]]))


def _is_multipath(cell: int, stretch: Stretch, strong: Breathers) -> bool:
    """Whether much of a cell's movement followed a strong breather's."""
    if strong.rest is stretch.coefficients:
        return False
    band = stretch.breathing_band()
    return bool(squared(strong.rest[band, cell]).sum() < 0.7 * stretch.power[band, cell].sum())


def _has_no_rate(spectrum: Spectrum) -> bool:
    """Whether a short recording has no strong cell ruled by three cycles or more, enough to count."""
    if spectrum.duration_s >= _SHORTEST_FOR_SLOW_PEAKS_S:
        return False
    slowest = spectrum.power[1:6].max(axis=0)
    countable = spectrum.power[6 : spectrum.index(HIGHEST_HZ) + 1].max(axis=0)
    # A line's skirt is down to a quarter two coefficients away.
    rival = np.maximum(slowest, 4 * spectrum.power[1:5].max(axis=0))
    return not (countable > np.maximum(rival, slowest.max() / 30)).any()


def _sharing(peak: Evidence, spectrum: Spectrum) -> Sharing | None:
    """How most cells carry a peak's history, if they do: it is faint hum or drift that all of them have."""
    band = spectrum.coefficients[spectrum.band(*peak.band)]
    reach = 2 * peak.test.startswith("wide")
    history = band[:, max(peak.cell - reach, 0) : peak.cell + reach + 1].mean(axis=1)
    rows = np.vstack([history.conj() @ band / np.linalg.norm(history), spectrum.coefficients[-64:]])
    powers = squared(rows)
    if (found := sharing(powers[0], powers[1:].mean(axis=0))) or len(powers[0]) < 5:
        return found
    # Hum that is too faint for single cells shows in sums of five.
    powers = squared(sliding_window_view(rows, 5, axis=1).sum(axis=2))
    return sharing(powers[0], powers[1:].mean(axis=0))


def _may_be_machine(peak: Evidence, spectrum: Spectrum) -> bool:
    """Whether a peak is faster than an adult's breathing and is not seen to wander as an infant's does."""
    band = spectrum.band(*peak.band)
    hz = (band.start + int(spectrum.power[band, peak.cell].argmax())) / (2 * spectrum.duration_s)
    rate = len(spectrum.power) / spectrum.duration_s
    return hz > HIGHEST_HZ and is_steady(spectrum.series(peak.cell), rate, hz)


def _is_artefact(evidence: Evidence, scene: Steadied, vibrations: list[Vibration], frame_rate: float) -> bool:
    """Whether a rhythm is what cancelling the radar's motion left behind, a machine's skirt, or its folded harmonic."""
    cell, band = evidence.cell, scene.spectrum.band(*evidence.band)
    power = scene.spectrum.power[band, cell].sum()
    if scene.suspect[cell]:
        return False
    removed = scene.removed[:, max(cell - 1, 0) : cell + 2].max(axis=1)
    # Where the reference sinks into its noise, cancelling stops, and the rest of the sway is left as a low, wide band.
    width, is_low = band.stop - band.start, power < 12 * (band.stop - band.start) * scene.spectrum.floor[cell]
    if (
        is_low
        and evidence.test.endswith("band")
        and removed[max(band.start - width, 1) : band.stop].sum() > power / 2
    ):
        return True
    around = removed[max(band.start - 8, 1) : band.stop + 8]
    if power < 0.03 * removed[band].sum() and removed[band].max() > 20 * middle(around):
        return True
    reach = (evidence.high_hz - evidence.low_hz) / 2
    return any(
        np.abs(vibration.folded_harmonics(frame_rate) - evidence.hz).min() < reach + 0.005 * vibration.hz
        or abs(vibration.hz - evidence.hz) < reach + 0.1 * vibration.hz
        for vibration in vibrations
        if 2 * vibration.power[cell] > power
    )
