"""The scan of a log of sweeps, block after block."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.recordings.faults import reading
from rfsense.recordings.formats.sweep_logs import Plan, Sweep, SweepLog
from rfsense.spectrum.scanning.result import Event, GainStep, ScanResult
from rfsense.spectrum.scanning.selection import Request
from rfsense.spectrum.scanning.steps import Step, Stretch
from rfsense.spectrum.scanning.windows import TEST_SAMPLES
from rfsense.spectrum.sweeping.carriers import find_carriers
from rfsense.spectrum.sweeping.noise import LEAST_SWEEPS, SweepNoise
from rfsense.spectrum.sweeping.search import find_boxes
from rfsense.spectrum.sweeping.thresholds import BOXES
from rfsense.spectrum.sweeping.timing import Timing
from rfsense.spectrum.sweeping.tracks import Sweeps, Track, joined, new_tracks
from rfsense.spectrum.sweeping.waterfall import Waterfall

#: A block has this many cells, which bounds the memory, but no more than this many sweeps.
_BLOCK_CELLS, _MOST_SWEEPS = 1 << 22, 1024
#: A pipe's first block, from which the noise is first learnt.
_FIRST_SWEEPS = 8
_TOO_FEW = f"with under {LEAST_SWEEPS} sweeps of a range, whatever is on in it is listed as a carrier"
#: A rise of the whole range by more than this is listed, up to so many times.
_GAIN_STEP_DB, _MOST_GAIN_STEPS = 2.0, 100_000
#: A band's edges lie where these shares of its power are below them.
_EDGE_SHARES = np.array([0.05, 0.95])


class SweepRun:
    """One scan of a log. Its offsets count from the middle of the range that the log begins with."""

    def __init__(self, log: SweepLog, request: Request) -> None:
        given = {
            "`bridge_s`": request.bridge_s != "auto",
            "`resolution_hz`": request.resolution_hz,
            "`channel`": request.channel,
        }
        if unusable := [name for name, value in given.items() if value]:
            raise InputError(
                f"{unusable[0]} needs samples, and a log of sweeps holds only levels; leave it out"
            )
        self._log, self._request, bands = log, request, log.plan.bands
        #: The log's own middle, and the one that the caller gives it, as behind a converter.
        self._middle, self._tuning = log.plan.middle, log.center_frequency or 0.0
        self._is_absolute = request.selection.is_absolute(bands[-1][1] - bands[0][0], [self._tuning])
        self._timing, self._waterfall = Timing(), Waterfall(log.plan, self._middle)
        self._open: list[Track] = []
        self._events: list[Event] = []
        self._carriers: list[Event] = []
        self._gain_steps: list[GainStep] = []
        self._warnings: list[str] = []
        self._pfa = math.nan
        self._cells = self._sweeps = self._filtered = 0

    def steps(self, jobs: int | None) -> Iterator[Step]:
        """Scan the whole log."""
        for plan, sweeps in groupby(self._read(), lambda sweep: sweep.plan):
            self._plan, self._noise, before = plan, SweepNoise(plan.hops), self._sweeps
            for block in self._blocks(sweeps, plan):
                yield from self._scan(block)
            if self._sweeps - before < LEAST_SWEEPS:
                self._warn(_TOO_FEW)
            over, self._open = self._open, []
            yield Step([], *self._listed(over), [], list, self._done())

    def _scan(self, block: list[Sweep]) -> Iterator[Step]:
        """A step for each run of sweeps between pauses."""
        plan, noise, levels = self._plan, self._noise, np.array([sweep.levels for sweep in block])
        starts, ends, ahead = self._timing.place([sweep.time for sweep in block])
        if math.isnan(self._pfa):
            self._pfa = self._request.pfa_at(levels.shape[1] / self._timing.tick_s / TEST_SAMPLES)
        ratios, gains, rises, is_fresh = noise.whiten(levels, self._pfa / TEST_SAMPLES)
        if is_fresh:
            shape = noise.shape * float(np.median(noise.quiet))
            self._steady, self._floor = find_carriers(noise.level, plan, shape, self._pfa / TEST_SAMPLES)
            self._waterfall.keep_noise(plan, noise.level, self._floor)
        self._waterfall.add(plan, levels, starts, ends)
        self._cells += int(np.count_nonzero(~np.isnan(levels)))
        tests = list(zip(BOXES, noise.thresholds.tolist(), strict=True))
        pauses = (np.flatnonzero(starts[1:] > ends[:-1]) + 1).tolist()
        for first, stop in pairwise([0, *pauses, len(block)]):
            part = slice(first, stop)
            time = self._timing.time_at(float(starts[first] - ahead[first]))
            sweeps = Sweeps(ratios[part], gains[part], starts[part], ends[part], time)
            boxes = find_boxes(sweeps.ratios, tests, noise.shape, self._steady)
            found = new_tracks(sweeps, boxes, self._steady, noise.level, self._floor)
            yield self._step(sweeps, found, self._new_gain_steps(sweeps.starts, rises[part]))

    def samples(self) -> None:
        """A log has none."""

    def result(self) -> ScanResult:
        """The result, once every step has been taken."""
        return ScanResult(
            source=self._log.source,
            method="sweeps",
            basis="approximate",
            pfa=self._pfa,
            tests=-(-self._cells // TEST_SAMPLES),
            detections=tuple(sorted(self._events, key=lambda event: (event.start_s, event.low_hz))),
            sample_rate=None,
            center_frequency=self._tuning,
            duration_s=self._timing.end_s,
            noise_dbfs=None,
            carriers=tuple(sorted(self._carriers, key=lambda carrier: carrier.low_hz)),
            folded=(),
            impulses=(),
            gain_steps=tuple(self._gain_steps),
            filtered=self._filtered,
            overview=self._waterfall.overview(),
            warnings=(*self._log.warnings, *self._timing.warnings, *self._warnings),
        )

    def _read(self) -> Iterator[Sweep]:
        with reading(self._log.source):
            yield from self._log.sweeps()

    def _done(self) -> tuple[int, int | None]:
        return self._sweeps, None if self._log.inflow else max(self._log.shape[0], self._sweeps)

    def _blocks(self, sweeps: Iterable[Sweep], plan: Plan) -> Iterator[list[Sweep]]:
        """Full blocks of a file. From a pipe, whatever has arrived."""
        size = min(max(_BLOCK_CELLS // len(plan.centres), _FIRST_SWEEPS), _MOST_SWEEPS)
        block = []
        for count, sweep in enumerate(sweeps, 1):
            block.append(sweep)
            is_due = self._log.inflow and sweep.is_latest and count >= _FIRST_SWEEPS
            if len(block) == size or (is_due and (count > len(block) or sweep.time > block[0].time)):
                yield block
                block = []
        if block:
            yield block

    def _step(self, sweeps: Sweeps, found: list[Track], gain_steps: list[GainStep]) -> Step:
        start, end = float(sweeps.starts[0]), float(sweeps.ends[-1])
        self._open, over = joined(self._open, found, start, end)
        self._sweeps += len(sweeps.starts)
        bands = tuple((low - self._middle, high - self._middle) for low, high in self._plan.bands)
        stretch = Stretch(start, end, bands, self._tuning, sweeps.time, self._plan.step, self._timing.tick_s)
        return Step([stretch], *self._listed(over), gain_steps, self._ongoing, self._done())

    def _new_gain_steps(self, starts: Array, rises_db: Array) -> list[GainStep]:
        risen = np.flatnonzero(rises_db > _GAIN_STEP_DB)
        steps = [GainStep(float(starts[sweep]), round(float(rises_db[sweep]), 2)) for sweep in risen]
        if steps and not self._gain_steps:
            self._warn(
                f"the whole range rises by {steps[0].step_db:.0f} dB at {steps[0].start_s:.6g} s; that was taken for "
                "the receiver's gain, though a signal as wide as the range looks the same"
            )
        self._gain_steps += steps[: _MOST_GAIN_STEPS - len(self._gain_steps)]
        return steps

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)

    def _ongoing(self) -> list[tuple[Event, bool]]:
        events = [(self._event(track), track.is_carrier) for track in self._open]
        return [each for each in events if self._request.selection.keeps(each[0], self._is_absolute)]

    def _listed(self, over: list[Track]) -> tuple[list[Event], list[Event]]:
        """The transmissions and the carriers among what is over, as far as the caller wants them."""
        selection = self._request.selection
        events = [self._event(track) for track in over if not track.is_carrier]
        steady = [self._event(track) for track in over if track.is_carrier]
        wanted = [event for event in events if selection.keeps(event, self._is_absolute)]
        carriers = [carrier for carrier in steady if selection.in_band(carrier, self._is_absolute)]
        self._filtered += len(events) - len(wanted)
        self._events += wanted if self._request.keep else []
        self._carriers += carriers
        return wanted, carriers

    def _event(self, track: Track) -> Event:
        plan, below = self._plan, np.cumsum(track.excess.clip(min=0))
        first, last = below.searchsorted(_EDGE_SHARES * below[-1]).tolist()
        low = round(float(plan.centres[track.first + first]) - plan.step / 2 - self._middle, 3)
        high = round(float(plan.centres[track.first + last]) + plan.step / 2 - self._middle, 3)
        inside = max(float(track.excess[first : last + 1].sum()), 1e-300)
        return Event(
            start_s=round(track.start_s, 6),
            end_s=round(track.end_s, 6),
            low_hz=low,
            high_hz=high,
            snr_db=round(10 * math.log10(inside / (last + 1 - first) / track.noise), 2),
            power_dbfs=round(10 * math.log10(max(float(track.excess.sum()), inside) / track.sweeps), 2),
            absolute_low_hz=self._tuning + low,
            absolute_high_hz=self._tuning + high,
            start_time=track.time,
            clipped=False,
        )
