"""Pulses that come at regular intervals are one transmission, however far apart they are."""

from bisect import bisect_left

from rfsense.spectrum.scanning.clicks import is_click
from rfsense.spectrum.scanning.conditioning import CLICK_SAMPLES
from rfsense.spectrum.scanning.pieces import Piece, band_gap
from rfsense.spectrum.scanning.settings import LEAST_PULSES, Settings

#: Pulses that are not plain form a train only at a radar's rate and duty, which no schedule of packets has.
_RADAR_PERIOD_S, _RADAR_DUTY = 4e-3, 0.1
#: The next pulse is sought among this many successors, so trains may interleave.
_SUCCESSORS = 4
#: A train may lose this many pulses for each that is found.
_CREDIT = 0.5
#: How far a plain pulse may be from its place, as a share of the period.
_JITTER = 0.01


def is_pulse(piece: Piece, settings: Settings) -> bool:
    """Whether a piece may be one pulse of a train."""
    is_brief = piece.length < _RADAR_DUTY * _RADAR_PERIOD_S * settings.sample_rate
    return is_click(piece) or (piece.pulses == 1 and (piece.is_plain or is_brief) and not any(piece.is_open))


def _are_alike(model: Piece, pulse: Piece) -> bool:
    return (
        band_gap(model, pulse) < 0 and abs(model.longest - pulse.longest) < model.longest / 4 + CLICK_SAMPLES
    )


def _is_period(period: float, pulse: Piece, settings: Settings) -> bool:
    if pulse.is_plain or is_click(pulse):
        return pulse.length < period <= settings.longest_wait / LEAST_PULSES
    return pulse.length / _RADAR_DUTY < period <= _RADAR_PERIOD_S * settings.sample_rate


def gather(pulses: list[Piece], trains: list[Piece], settings: Settings) -> tuple[list[Piece], set[Piece]]:
    """Add `pulses` to the `trains` that they continue. Return the new trains among the rest, and every pulse taken."""
    pool, new = _Pool(pulses), []
    for train in trains if pulses else []:
        pool.join(train, pool.follow(train, train.stop, train.period, LEAST_PULSES))
    for index, pulse in enumerate(pool.pulses):
        for second in pool.pulses[index + 1 : index + 1 + _SUCCESSORS]:
            period = second.stop - pulse.stop
            if pool.taken & {pulse, second} or not (
                _is_period(period, pulse, settings) and _are_alike(pulse, second)
            ):
                continue
            members = [second, *pool.follow(pulse, second.stop, period, 0)]
            if len(members) + 1 >= LEAST_PULSES:
                pool.join(pulse, members)
                pool.taken.add(pulse)
                pulse.period = period
                new.append(pulse)
    return new, pool.taken


class _Pool:
    """Pulses in order of ending, and which of them are in a train."""

    def __init__(self, pulses: list[Piece]) -> None:
        self.pulses = sorted(pulses, key=lambda pulse: pulse.stop)
        self._ends = [pulse.stop for pulse in self.pulses]
        self.taken: set[Piece] = set()

    def follow(self, model: Piece, end: float, period: float, credit: float) -> list[Piece]:
        """The free pulses like `model` that follow `end` at `period`.

        Each pulse that is found adds to the `credit`, and each that is lost takes one from it.
        """
        members, origin, steps = [], end - period, 1
        jitter = _JITTER if model.is_plain or is_click(model) else 0
        while credit >= 0 and end < self._ends[-1]:
            end, steps = end + period, steps + 1
            tolerance = min(jitter * period + 2 * model.blur + CLICK_SAMPLES / 4, period / 4)
            near = self.pulses[
                bisect_left(self._ends, end - tolerance) : bisect_left(self._ends, end + tolerance)
            ]
            if found := next((p for p in near if p not in self.taken and _are_alike(model, p)), None):
                members.append(found)
                end, period = found.stop, (found.stop - origin) / steps
            credit = min(credit + _CREDIT, 4 * LEAST_PULSES) if found else credit - 1
        return members

    def join(self, train: Piece, members: list[Piece]) -> None:
        """Make `members` part of a train."""
        for member in members:
            train.absorb(member)
        self.taken.update(members)
