"""One recording scanned and described, in batches that can travel from a worker or follow a pipe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from rfsense.recordings import RecordingLike
from rfsense.recordings.recording import Recording
from rfsense.spectrum.archives import Opener
from rfsense.spectrum.scanning.result import Event, GainStep, ScanResult
from rfsense.spectrum.scanning.scanner import start_scan
from rfsense.spectrum.scanning.selection import Request
from rfsense.spectrum.scanning.steps import Stretch
from rfsense.spectrum.surveying.description import Heard, Verdict
from rfsense.spectrum.surveying.isolation import isolated
from rfsense.spectrum.surveying.sampling import Describer

#: A batch covers this long, unless signals are announced as they begin.
BATCH_S = 20.0
#: What has been on for this long is announced without waiting for its end.
_ANNOUNCED_AFTER_S = 0.2
#: A steady line within this many of the finest bins of the tuning is the receiver's DC offset.
_DC_BINS = 16
_WATERFALL_ROWS = 512


@dataclass
class Batch:
    """The next part of a recording.

    Attributes:
        heard: The transmissions and carriers that ended in it.
        ongoing: What is still on at its end, undescribed.
        begun: What has not been in an earlier batch, whether over or not, if that is to be announced.
        scan: The scan's result, without its events, in the last batch.
    """

    stretches: list[Stretch] = field(default_factory=list)
    heard: list[Heard] = field(default_factory=list)
    ongoing: list[Heard] = field(default_factory=list)
    begun: list[Heard] = field(default_factory=list)
    gain_steps: list[GainStep] = field(default_factory=list)
    done: tuple[int, int | None] = (0, None)
    scan: ScanResult | None = None


@dataclass(frozen=True)
class Listener:
    """How a survey listens to each of its recordings."""

    opener: Opener
    request: Request
    identify: Callable[[Recording], Verdict] | None
    announces: bool
    #: Stands in for full scale where a recording does not say what that is.
    full_scale: float | None

    def listen(self, given: RecordingLike, threads: int | None) -> Iterator[Batch]:
        """The batches of one recording, as the scan reaches them."""
        recording = self.opener(given)
        run = start_scan(replace(recording, full_scale=recording.full_scale or self.full_scale), self.request)
        samples = cache(run.samples)
        describer = Describer(samples, self.identify and partial(_name, self.identify))
        batch, announced, last = Batch(), list[Event](), Stretch(0, 0, (), None, None, 0)
        for step in run.steps(threads):
            samples.cache_clear()
            ended = [(event, False) for event in step.over] + [(event, True) for event in step.carriers]
            last = step.stretches[-1] if step.stretches else last
            heard = [describer.hear(*each) for each in ended if self._counts(*each, last)]
            batch.stretches += step.stretches
            batch.heard += heard
            batch.gain_steps += step.gain_steps
            batch.done = step.done
            if not (self.announces or last.end_s - (batch.stretches or [last])[0].start_s >= BATCH_S):
                continue
            batch.ongoing = [Heard(*each) for each in step.ongoing() if self._counts(*each, last)]
            if self.announces:
                long = [on for on in batch.ongoing if on.event.end_s - on.event.start_s >= _ANNOUNCED_AFTER_S]
                batch.begun = [each for each in heard if not _is_among(each.event, announced)] + [
                    describer.hear(on.event, on.is_carrier, is_over=False)
                    for on in long
                    if not _is_among(on.event, announced)
                ]
                announced = [on.event for on in long]
            yield batch
            batch = Batch(done=step.done)
        batch.scan = _lightened(run.result())
        yield batch

    def listen_to_end(self, given: RecordingLike, threads: int | None) -> list[Batch]:
        """All the batches at once, so that a recording that fails half way leaves nothing behind."""
        return list(self.listen(given, threads))

    def _counts(self, event: Event, is_carrier: bool, last: Stretch) -> bool:
        """Whether it is a transmission, or a carrier that is strong enough and is not the receiver's DC offset."""
        if not is_carrier:
            return True
        is_dc = (
            not last.tick_s and max(abs(event.low_hz), abs(event.high_hz)) <= _DC_BINS * last.resolution_hz
        )
        return not is_dc and self.request.selection.keeps(event, False)


def _lightened(scan: ScanResult) -> ScanResult:
    """A scan with no more of its picture than a survey's page shows, since it may have to travel."""
    picture = scan.overview.spectrogram_db
    firsts = np.unique(np.arange(_WATERFALL_ROWS) * len(picture) // _WATERFALL_ROWS)
    rows = np.maximum.reduceat(picture, firsts) if len(picture) > _WATERFALL_ROWS else picture
    return replace(scan, overview=replace(scan.overview, spectrogram_db=rows, close_ups=()))


def _name(
    identify: Callable[[Recording], Verdict], recording: Recording, origin: int, event: Event
) -> Verdict:
    return identify(isolated(recording, origin, event))


def _is_among(event: Event, earlier: list[Event]) -> bool:
    """Whether an event is more of one that was seen while it was shorter."""
    return any(
        event.start_s < other.end_s and event.low_hz <= other.high_hz and other.low_hz <= event.high_hz
        for other in earlier
        if abs(event.start_s - other.start_s) < _ANNOUNCED_AFTER_S / 2
    )
