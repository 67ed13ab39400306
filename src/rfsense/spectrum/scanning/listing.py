"""Sorting what the linker lets go into the result's lists, in seconds, hertz and decibels."""

import math
from bisect import bisect_right
from dataclasses import asdict
from datetime import timedelta

import numpy as np

from rfsense.core.series import runs
from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.spectrogram import BINS, ROW_SAMPLES, NoiseModel
from rfsense.noise.tracking import MOST_SWING
from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.analysis import Findings
from rfsense.spectrum.scanning.clicks import is_click
from rfsense.spectrum.scanning.faint_carriers import faint_carriers
from rfsense.spectrum.scanning.overview import Thumbnail
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, flat_piece
from rfsense.spectrum.scanning.relations import ALIKE
from rfsense.spectrum.scanning.result import CloseUp, Event, Folded, GainStep, Impulse, Overview, ScanResult
from rfsense.spectrum.scanning.selection import Selection
from rfsense.spectrum.scanning.settings import LEAST_PULSES, PLAIN, SCREENED, Settings
from rfsense.spectrum.scanning.windows import TEST_SAMPLES

#: The most folded events, impulses and gain steps that a result lists, each.
MOST_ASIDES = 100_000
_MOST_CLOSE_UPS = 8
#: A rise of the gain by this factor, within `_STEP_ROWS` rows either way, is a step.
_STEP, _STEP_ROWS = 1.7, 4


class Listing:
    """Everything that a scan has settled so far."""

    def __init__(self, recording: Recording, settings: Settings, selection: Selection, keep: bool) -> None:
        self._recording, self._settings, self._selection, self._keep = recording, settings, selection, keep
        self._rate = settings.sample_rate
        self._is_absolute = selection.is_absolute(
            self._rate, [c.center_frequency for c in recording.captures]
        )
        self._capture_starts = [capture.sample_start for capture in recording.captures]
        #: From a power in stored numbers to one against a tone at full scale. A real tone has two sides.
        scale = (recording.coding.scale if recording.coding else 1.0) / (recording.full_scale or 1.0)
        self._unit_db = 20 * math.log10(scale * (2 if settings.is_real else 1))
        self._events: list[Event] = []
        self.carriers: list[Event] = []
        self._folded: list[Folded] = []
        self._impulses: list[Impulse] = []
        self.gain_steps: list[GainStep] = []
        self.warnings: dict[str, None] = {}
        self._close_ups: list[CloseUp] = []
        self._filtered = 0
        self._noise: NoiseModel | None = None
        self._thumbnail = Thumbnail()
        self.tune(0)

    def tune(self, origin: int) -> None:
        """Begin a tuning at sample `origin`."""
        self._origin, self._has_noise, self._dc_energy = origin, False, 0.0
        self._steady: list[Piece] = []
        self._first: Findings | None = None

    def warn(self, text: str) -> None:
        """Add a warning, once."""
        self.warnings[text] = None

    def enter(self, findings: Findings, over: list[Piece]) -> list[Event]:
        """Record a window and the pieces that are `over` with it, and return the new events."""
        self._note_window(findings)
        events = []
        for piece in over:
            if all(piece.is_open) and not piece.cause:
                self._add_carrier(piece)
            elif piece.cause:
                self._set_aside(self._folded, Folded(**asdict(self._event(piece)), cause=piece.cause))
            elif _is_cut(piece, findings) and _is_like_dc(piece):
                continue
            elif is_click(piece):
                times = self._seconds(piece.start), self._seconds(piece.stop)
                self._set_aside(self._impulses, Impulse(*times, _decibels(piece.power, piece.noise)))
            elif _is_gain(piece) or (piece.is_flat and _is_cut(piece, findings)):
                if not piece.is_open[0]:
                    self._add_step(piece.start, _rise(piece))
            else:
                events.append(self._event(piece))
                self._add_close_up(events[-1], piece)
        wanted = [event for event in events if self._selection.keeps(event, self._is_absolute)]
        self._filtered += len(events) - len(wanted)
        if self._keep:
            self._events += wanted
        if any(event.clipped for event in events):
            self.warn("the receiver clipped, so levels read low and weaker signals at those times are folded")
        if findings.is_last:
            self._end_tuning(findings)
        return wanted

    def ongoing(self, pieces: list[Piece]) -> list[tuple[Event, bool]]:
        """The events that unfinished `pieces` make so far, each with whether it is a carrier."""
        shown = [p for p in (*pieces, *self._steady) if not (p.cause or is_click(p) or _is_gain(p))]
        events = [(self._event(piece), all(piece.is_open)) for piece in shown]
        return [entry for entry in events if self._selection.keeps(entry[0], self._is_absolute)]

    def result(self, samples: int) -> ScanResult:
        """The result of a scan of `samples` samples."""
        recording, noise = self._recording, self._noise
        bins = slice(BINS // 2 * self._settings.is_real, BINS)
        steady, floor = (np.array([noise.steady, noise.floor]) if noise else np.full((2, BINS), np.nan))[
            :, bins
        ] / BINS
        edges = np.maximum((np.arange(BINS + 1) - 0.5) / BINS - 0.5, 0 if bins.start else -0.5)[bins.start :]
        is_dbfs = recording.full_scale is not None

        def decibels(power: Array) -> Array:
            return np.asarray(to_db(power) + self._unit_db, np.float32)

        close_ups = tuple(sorted(self._close_ups, key=lambda view: view.event.start_s))
        picture = decibels(self._thumbnail.power()[:, bins])
        return ScanResult(
            source=recording.source,
            method="boxes",
            basis="approximate",
            pfa=self._settings.pfa,
            tests=-(-samples // TEST_SAMPLES),
            detections=tuple(sorted(self._events, key=lambda event: (event.start_s, event.low_hz))),
            sample_rate=self._rate,
            center_frequency=recording.center_frequency,
            duration_s=samples / self._rate,
            noise_dbfs=round(_decibels(floor.sum(), 1) + self._unit_db, 2) if is_dbfs and noise else None,
            carriers=tuple(self.carriers),
            folded=tuple(sorted(self._folded, key=lambda event: event.start_s)),
            impulses=tuple(sorted(self._impulses, key=lambda impulse: impulse.start_s)),
            gain_steps=tuple(sorted(self.gain_steps, key=lambda step: step.start_s)),
            filtered=self._filtered,
            overview=Overview(
                edges * self._rate, picture, decibels(steady), decibels(floor), is_dbfs, close_ups
            ),
            warnings=(*recording.warnings, *self.warnings),
        )

    def _note_window(self, findings: Findings) -> None:
        noise = findings.noise
        self._thumbnail.add(
            findings.picture, findings.picture_unit, self._origin + findings.start, findings.picture_hop
        )
        self._dc_energy += findings.dc_power * (findings.stop - findings.start)
        self._has_noise |= noise.is_noise
        self._first = self._first or findings
        if noise.is_noise and (self._noise is None or self._origin == 0):
            self._noise = noise
        if noise.doubt:
            self.warn(noise.doubt)
        if findings.has_dropouts:
            self.warn(
                "the recording has constant stretches, probably dropped samples; nothing can be seen in them"
            )
        gain = noise.lasting_gain()
        rise = gain[2 * _STEP_ROWS :] / gain[: -2 * _STEP_ROWS]
        for rows in runs(rise > _STEP):
            start = findings.gain_start + ((rows.start + rows.stop) / 2 + _STEP_ROWS) * ROW_SAMPLES
            is_signal = any(
                piece.start - _STEP_ROWS * ROW_SAMPLES < start < piece.start + _STEP_ROWS * ROW_SAMPLES
                for piece in findings.pieces
                if not piece.is_flat
            )
            if findings.start <= start < findings.stop and not is_signal:
                self._add_step(float(start), float(np.median(rise[rows])))

    def _add_step(self, start: float, ratio: float) -> None:
        if ratio < _STEP:
            return
        step = GainStep(self._seconds(start), _decibels(ratio, 1))
        if not self.gain_steps:
            self.warn(
                f"the whole band rises by {step.step_db:.0f} dB at {step.start_s:.3f} s; that was taken for the "
                "receiver's gain, though a long signal as wide as the band looks the same"
            )
        if len(self.gain_steps) < MOST_ASIDES:
            self.gain_steps.append(step)

    def _add_close_up(self, event: Event, piece: Piece) -> None:
        if piece.picture and self._selection.keeps(event, self._is_absolute):
            start, stop, low, high = piece.picture.extent
            if high - low < piece.width:  # it shows only one part of the event
                return
            turn = round((low + high) / 2 - (event.low_hz + event.high_hz) / 2 / self._rate)
            extent = (
                self._seconds(start),
                self._seconds(stop),
                (low - turn) * self._rate,
                (high - turn) * self._rate,
            )
            self._close_ups.append(CloseUp(event, extent, to_db(piece.picture.cells)))
            self._close_ups = sorted(self._close_ups, key=lambda view: -(view.event.snr_db or 0))[
                :_MOST_CLOSE_UPS
            ]

    def _add_carrier(self, piece: Piece) -> None:
        """A carrier too faint to show in every window is listed once."""
        for known in self._steady:
            if band_gap(known, piece) < 0 and known.stop <= piece.start:
                known.absorb(piece)
                return
        self._steady.append(piece)

    def _set_aside(self, entries: list[Folded] | list[Impulse], entry: Folded | Impulse) -> None:
        if len(entries) >= MOST_ASIDES:
            self.warn(f"only the first {MOST_ASIDES:,} folded events and impulses are listed")
        elif self._keep:
            entries.append(entry)  # type: ignore[arg-type]

    def _end_tuning(self, findings: Findings) -> None:
        if not self._has_noise:
            self.warn(
                "the gaps between signals are constant, so there is no noise to set a threshold or an SNR by"
            )
        for piece in faint_carriers(self._first or findings, findings, self._settings.is_real):
            if all(band_gap(piece, known) > 0 for known in self._steady):
                self._steady.append(piece)
        half, noise = 0.5 / SCREENED[-1], findings.noise.density(0, 0)
        power = self._dc_energy / findings.stop
        if power > noise * (8 * half + 64 / min(findings.stop, 1 << 15)):
            self._steady.append(flat_piece(0, findings.stop, -half, half, power, noise))
        carriers = map(self._event, sorted(self._steady, key=lambda piece: piece.centre))
        self.carriers += [c for c in carriers if self._selection.in_band(c, self._is_absolute)]

    def _seconds(self, sample: float) -> float:
        return round((self._origin + sample) / self._rate, 9)

    def _event(self, piece: Piece) -> Event:
        rate, start = self._rate, self._seconds(piece.start)
        low, high = _within_band(*piece.occupied, self._settings.is_real)
        low_hz, high_hz = round(low * rate, 3), round(high * rate, 3)
        power = piece.energy / piece.length
        capture = self._recording.captures[
            max(bisect_right(self._capture_starts, round(start * rate)) - 1, 0)
        ]
        centre, time = capture.center_frequency, capture.start_time
        is_dbfs = self._recording.full_scale is not None
        return Event(
            start_s=start,
            end_s=self._seconds(piece.stop),
            low_hz=low_hz,
            high_hz=high_hz,
            snr_db=_decibels(0.9 * power, piece.noise * (high - low)) if self._has_noise else None,
            power_dbfs=round(_decibels(power, 1) + self._unit_db, 2) if is_dbfs else None,
            absolute_low_hz=None if centre is None else centre + low_hz,
            absolute_high_hz=None if centre is None else centre + high_hz,
            start_time=time and time + timedelta(seconds=start - capture.sample_start / rate),
            clipped=piece.is_clipped,
        )


def _rise(piece: Piece) -> float:
    return 1 + piece.energy / piece.length / piece.width / piece.noise


def _is_gain(piece: Piece) -> bool:
    """Whether a piece is shaped like the noise, and is slight or was not seen to end."""
    is_lasting = piece.length > 4 * _STEP_ROWS * ROW_SAMPLES and (
        piece.is_open[1] or (piece.is_open[0] and piece.start > 0)
    )
    is_slight = _rise(piece) < MOST_SWING and (piece.is_flat or piece.width > 0.85)
    return piece.pulses < LEAST_PULSES and (is_slight or (is_lasting and piece.is_flat))


def _is_cut(piece: Piece, findings: Findings) -> bool:
    """Whether a piece runs into a window, before or after it, that took it for the receiver's own."""
    is_open = (piece.is_open[0] and piece.start > 0) or (piece.is_open[1] and piece.stop < findings.stop)
    return is_open and piece.pulses < LEAST_PULSES


def _is_like_dc(piece: Piece) -> bool:
    """Whether a piece is a line at 0 Hz, as far as its length resolves that."""
    is_line = piece.pulses == 1 and piece.line_width * piece.length < PLAIN
    return is_line and distance(piece.median, 0) < max(ALIKE / piece.length, piece.line_width)


def _within_band(low: float, high: float, is_real: bool) -> tuple[float, float]:
    """A band with its middle inside the recording's. One that nearly fills it is not taken to wrap round."""
    turn = round((low + high) / 2)
    low, high = low - turn, high - turn
    if high - low > 0.8 and max(-low, high) > 0.5:
        low, high = (low - high) / 2, (high - low) / 2
    return (max(low, 0.0), max(high, 1e-9)) if is_real else (low, high)


def _decibels(power: float, reference: float) -> float:
    return round(10 * math.log10(max(power, 1e-300) / max(reference, 1e-300)), 2)
