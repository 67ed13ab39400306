"""Turning findings from frames and bins into seconds and hertz, and keeping them for the result."""

import math
from bisect import bisect_right
from dataclasses import asdict
from datetime import timedelta

import numpy as np

from rfsense.core.units import to_db
from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.follower import Findings, Follower
from rfsense.spectrum.scanning.grid import BINS, TEST_SAMPLES, Grid
from rfsense.spectrum.scanning.overview import Thumbnail
from rfsense.spectrum.scanning.result import Event, Folded, GainStep, Impulse, Overview, ScanResult
from rfsense.spectrum.scanning.selection import Selection
from rfsense.spectrum.scanning.spectrogram import Window
from rfsense.spectrum.scanning.tracks import Track

#: The most folded events, and the most impulses, that a result lists.
MOST_ASIDES = 100_000


class Ledger:
    """Everything that a scan has settled so far."""

    def __init__(self, recording: Recording, grid: Grid, selection: Selection, keep: bool) -> None:
        self._recording, self._grid, self._selection, self._keep = recording, grid, selection, keep
        self._is_absolute = selection.is_absolute(
            grid.sample_rate, [c.center_frequency for c in recording.captures]
        )
        self._capture_starts = [capture.sample_start for capture in recording.captures]
        self._events: list[Event] = []
        self._carriers: list[Event] = []
        self._folded: list[Folded] = []
        self._impulses: list[Impulse] = []
        self._steps: list[GainStep] = []
        self._warnings: dict[str, None] = {}
        self._filtered = 0
        self._spectra: tuple[np.ndarray, np.ndarray] | None = None
        self.thumbnail = Thumbnail()
        #: The first sample of the present tuning, and the power that one unit of the spectrogram stands for.
        self.origin = 0
        self.unit_db = 0.0

    def warn(self, text: str) -> None:
        """Add a warning, once."""
        self._warnings[text] = None

    def enter(self, findings: Findings, window: Window, follower: Follower, samples: int) -> list[Event]:
        """Record what a window settled, `samples` into the tuning, and return its new events."""
        end = window.first_frame + window.core.stop if window.is_last else math.inf
        noisy = follower.model is not None

        def convert(track: Track) -> Event:
            return self._event(track, samples if track.stop >= end else None, noisy)

        events = [convert(track) for track in findings.events]
        wanted = [
            e for e in events if self._selection.in_band(e, self._is_absolute) and self._selection.lasts(e)
        ]
        self._filtered += len(events) - len(wanted)
        carriers = map(convert, findings.carriers)
        self._carriers += [c for c in carriers if self._selection.in_band(c, self._is_absolute)]
        if self._keep:
            self._events += wanted
            self._folded += [
                Folded(**asdict(convert(track)), cause=cause) for track, cause in findings.folded
            ]
            self._impulses += [
                Impulse(self._seconds(p.start), self._seconds(p.stop), _decibels(p.power, p.noise))
                for p in findings.impulses
            ]
            if max(len(self._folded), len(self._impulses)) > MOST_ASIDES:
                del self._folded[MOST_ASIDES:], self._impulses[MOST_ASIDES:]
                self.warn(f"only the first {MOST_ASIDES:,} folded events and impulses are listed")
        if any(event.clipped for event in events):
            self.warn("the receiver clipped, so levels read low and weaker signals at those times are folded")
        if noisy and window.dead.any():
            self.warn(
                "the recording has constant stretches, probably dropped samples; nothing can be seen in them"
            )
        if window.is_last:
            self._end_tuning(follower)
        return wanted

    def result(self, pfa: float, samples: int) -> ScanResult:
        """The result of a scan of `samples` samples."""
        recording, grid = self._recording, self._grid
        steady, floor = self._spectra or np.full((2, BINS), np.nan)
        is_dbfs = recording.full_scale is not None
        edges = np.array([grid.hertz(edge) for edge in range(BINS + 1)])
        power = to_db(self.thumbnail.power()) + np.float32(self.unit_db)
        return ScanResult(
            source=recording.source,
            method="boxes",
            basis="approximate",
            pfa=pfa,
            tests=-(-samples // TEST_SAMPLES),
            detections=tuple(sorted(self._events, key=lambda event: (event.start_s, event.low_hz))),
            sample_rate=grid.sample_rate,
            center_frequency=recording.center_frequency,
            duration_s=samples / grid.sample_rate,
            noise_dbfs=_decibels(floor.sum(), 1) + self.unit_db if is_dbfs and self._spectra else None,
            carriers=tuple(self._carriers),
            folded=tuple(sorted(self._folded, key=lambda event: event.start_s)),
            impulses=tuple(sorted(self._impulses, key=lambda impulse: impulse.start_s)),
            gain_steps=tuple(self._steps),
            filtered=self._filtered,
            overview=Overview(
                edges, power, to_db(steady) + self.unit_db, to_db(floor) + self.unit_db, is_dbfs
            ),
            warnings=(*recording.warnings, *self._warnings),
        )

    def _end_tuning(self, follower: Follower) -> None:
        if follower.model is None:
            self.warn(
                "the gaps between signals are constant, so there is no noise to set a threshold or an SNR by"
            )
        elif self._spectra is None:
            self._spectra = follower.model.spectra()
            floor = self._spectra[1]
            if (share := np.mean(floor > floor.max() / 10)) < 0.7:
                self.warn(
                    f"{share:.0%} of the band stands far above the rest throughout; that was taken for the "
                    "receiver's passband, though a signal that fills the recording looks the same"
                )
        self._steps += [
            GainStep(self._seconds(frame), _decibels(ratio, 1)) for frame, ratio in follower.plateaus.steps
        ]
        if self._steps:
            self.warn(
                f"the whole band rises by {self._steps[0].step_db:.0f} dB at {self._steps[0].start_s:.3f} s; that "
                "was taken for the receiver's gain, though a long signal as wide as the band looks the same"
            )

    def _seconds(self, frame: float) -> float:
        return round(
            self.origin / self._grid.sample_rate + (self._grid.seconds(frame) if frame > 0 else 0), 9
        )

    def _event(self, track: Track, last_sample: int | None, noisy: bool) -> Event:
        grid, rate = self._grid, self._grid.sample_rate
        start = self._seconds(track.start)
        end = self._seconds(track.stop) if last_sample is None else (self.origin + last_sample) / rate
        low, high = track.occupied_bins()
        noise = float(track.noise[int(low) : math.ceil(high)].mean()) * max(high - low, 1)
        low_hz, high_hz = round(grid.hertz(low), 3), round(grid.hertz(high), 3)
        power = track.total / track.length
        capture = self._recording.captures[
            max(bisect_right(self._capture_starts, round(start * rate)) - 1, 0)
        ]
        centre, time = capture.center_frequency, capture.start_time
        return Event(
            start_s=start,
            end_s=end,
            low_hz=low_hz,
            high_hz=high_hz,
            snr_db=_decibels(0.9 * power, noise) if noisy else None,
            power_dbfs=None
            if self._recording.full_scale is None
            else _decibels(power, 10 ** (-self.unit_db / 10)),
            absolute_low_hz=None if centre is None else centre + low_hz,
            absolute_high_hz=None if centre is None else centre + high_hz,
            start_time=time and time + timedelta(seconds=start - capture.sample_start / rate),
            clipped=track.clipped,
        )


def _decibels(power: float, reference: float) -> float:
    return round(10 * math.log10(max(power, 1e-37) / max(reference, 1e-300)), 2)
