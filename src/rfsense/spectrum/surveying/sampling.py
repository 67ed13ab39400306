"""Which transmissions to describe: a few of each kind. The others take the keying of their like."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from rfsense.recordings.recording import Recording
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.surveying.description import Heard, Verdict, describe_event
from rfsense.spectrum.surveying.likeness import Keying, Kind, band_cell, same_band, same_keying

#: Bursts of one band and length look alike. So many are described, and then one each `_AGAIN_S`.
_FIRST, _AGAIN_S = 8, 2.0
#: Lengths within this many octaves look alike, and so do levels and widths within these steps.
_LENGTH_STEP, _LEVEL_STEP_DB, _WIDTH_STEP = 0.06, 3.0, 1.08
#: Stands for the step of a length that is not yet known.
_UNFINISHED = 10_000
#: In any one band, at most so many descriptions at once, and so many a second.
_MOST_AT_ONCE, _PER_SECOND = 24, 8.0
#: A carrier is described between transmissions that are this many times stronger, in a spell this long if any is.
_LOUDER, _QUIET_S = 10, 0.5
_MOST_BANDS = 2000


class _Lookalikes:
    """What is known of the bursts of one band and length."""

    def __init__(self, kind: Kind) -> None:
        #: The keying of its `kind` is the usual one.
        self.kind, self.is_mixed = kind, False
        self._seen: list[Keying] = []
        self._last_s = 0.0
        self._snrs = self._widths = (math.inf, -math.inf)

    def wants(self, event: Event) -> bool:
        """Whether a burst is worth describing: too few have been, or it is unlike them in level or width."""
        snr, width = event.snr_db or 0, event.high_hz - event.low_hz
        return (
            self.is_mixed
            or len(self._seen) < _FIRST
            or event.end_s - self._last_s > _AGAIN_S
            or not self._snrs[0] - _LEVEL_STEP_DB < snr < self._snrs[1] + _LEVEL_STEP_DB
            or not self._widths[0] / _WIDTH_STEP <= width <= self._widths[1] * _WIDTH_STEP
        )

    def note(self, keying: Keying, event: Event, neighbours: Iterable["_Lookalikes"]) -> None:
        """Take a description. Those that turn out to hold several keyings are described burst by burst."""
        for look in neighbours:
            if not same_keying(keying, look.kind.keying) and same_band(self.kind, look.kind):
                self.is_mixed = look.is_mixed = True
        self._seen = [*self._seen[1 - _FIRST :], keying]
        names = Counter(each.modulation for each in self._seen if each.modulation)
        named = [each for each in self._seen if names and each.modulation == names.most_common(1)[0][0]]
        usual = max(named, key=lambda each: each.symbol_rate is not None, default=Keying())
        snr, width = event.snr_db or 0, event.high_hz - event.low_hz
        self.kind, self._last_s = self.kind._replace(keying=usual), event.end_s
        self._snrs = min(self._snrs[0], snr), max(self._snrs[1], snr)
        self._widths = min(self._widths[0], width), max(self._widths[1], width)


class Describer:
    """Decides which of a recording's events to describe, so that a busy band costs little more than its scan.

    Args:
        samples: Gives the samples that can be read now, and the number of the first; or None if there are none.
        name: Says who sent an event of such samples. With it, every burst is wanted.
    """

    def __init__(
        self,
        samples: Callable[[], tuple[Recording, int] | None],
        name: Callable[[Recording, int, Event], Verdict] | None,
    ) -> None:
        self._samples, self._name = samples, name
        self._looks: defaultdict[int, dict[tuple[int, int], _Lookalikes]] = defaultdict(dict)
        #: For each band, the time up to which its allowance of descriptions has been spent.
        self._spent: dict[tuple[int, int], float] = {}
        #: A spell without transmissions, the end of the latest, and the most power of any, over the noise's density.
        self._quiet, self._busy_until_s, self._loudest = (0.0, 0.0), 0.0, 0.0

    def hear(self, event: Event, is_carrier: bool, is_over: bool = True) -> Heard:
        """The event with its own description, or with the keying of its like."""
        if not is_carrier:
            self._note_quiet(event)
        if len(self._spent) > _MOST_BANDS:
            self._looks.clear()
            self._spent.clear()
        low = event.low_hz if event.absolute_low_hz is None else event.absolute_low_hz
        width, now = event.high_hz - event.low_hz, event.end_s
        band = band_cell(low + width / 2, width)
        length = round(math.log2(max(now - event.start_s, 1e-12)) / _LENGTH_STEP) if is_over else _UNFINISHED
        look = self._looks[length].get(band) or _Lookalikes(Kind(low + width / 2, width, Keying()))
        spent = max(self._spent.get(band, -math.inf), now - _MOST_AT_ONCE / _PER_SECOND) + 1 / _PER_SECOND
        at_hand = self._samples() if spent <= now and (self._name or look.wants(event)) else None
        description = at_hand and describe_event(*at_hand, self._undisturbed(event, is_carrier), is_carrier)
        if not (at_hand and description):
            return Heard(event, is_carrier, look.kind.keying)
        self._spent[band], self._looks[length][band] = spent, look
        look.note(
            description.keying, event, (each for n in (-1, 0, 1) for each in self._looks[length + n].values())
        )
        if self._name:
            verdict = self._name(*at_hand, event)
            description = replace(
                description, emitter=verdict.emitter, is_stranger=verdict.status == "unknown"
            )
        return Heard(event, is_carrier, description.keying, description)

    def _note_quiet(self, event: Event) -> None:
        self._quiet = self._quiet_before(event.start_s)
        self._busy_until_s = max(self._busy_until_s, event.end_s)
        self._loudest = max(self._loudest, _power(event))

    def _quiet_before(self, time_s: float) -> tuple[float, float]:
        """The latest spell without transmissions that is long enough, or else the longest."""
        start, end = self._quiet
        return (
            (self._busy_until_s, time_s)
            if time_s - self._busy_until_s >= min(end - start, _QUIET_S)
            else self._quiet
        )

    def _undisturbed(self, event: Event, is_carrier: bool) -> Event:
        """The part of an event to describe. A loud burst's splatter would pass for a faint carrier's keying."""
        if not is_carrier or self._loudest < _LOUDER * _power(event):
            return event
        start, end = self._quiet_before(event.end_s)
        start, end = max(start, event.start_s), min(end, event.end_s)
        return (
            replace(event, start_s=start, end_s=end)
            if end - start > min((event.end_s - event.start_s) / 8, _QUIET_S)
            else event
        )


def _power(event: Event) -> float:
    return float(10 ** ((event.snr_db or 0) / 10) * (event.high_hz - event.low_hz))
