"""Pulses that come at regular intervals are one transmission, however far apart they are."""

from bisect import bisect_left

from rfsense.spectrum.scanning.conditioning import CLICK_SAMPLES
from rfsense.spectrum.scanning.pieces import Piece, band_gap
from rfsense.spectrum.scanning.settings import SMEAR, Settings

#: The fewest pulses that make a train.
LEAST_PULSES = 8
#: Pulses that are not plain form a train only at a radar's rate and duty, which no schedule of packets has.
_RADAR_PERIOD_S, _RADAR_DUTY = 4e-3, 0.1
#: The next pulse is sought among this many successors, so trains may interleave, and this many may be lost.
_SUCCESSORS, _MOST_LOST = 4, 2
#: How far a pulse may be from its place, as a share of the period.
_JITTER = 0.01


def is_click(piece: Piece) -> bool:
    """Whether a piece is a click, or a few that happen to be close."""
    is_unresolved = (
        piece.width > 0.5 and piece.longest <= 5 * piece.blur
    )  # in frames that the caller has fixed
    return (is_unresolved or piece.longest < CLICK_SAMPLES + SMEAR) and piece.pulses < LEAST_PULSES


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
    pulses = sorted(pulses, key=lambda pulse: pulse.stop)
    ends, taken, new = [pulse.stop for pulse in pulses], set(), []

    def follow(model: Piece, end: float, period: float, lost: int) -> list[int]:
        members: list[int] = []
        missed, origin, steps = 0, end - period, 1
        while missed <= lost and end < ends[-1]:
            end, steps, missed = end + period, steps + 1, missed + 1
            tolerance = min(_JITTER * period + 2 * model.blur + CLICK_SAMPLES / 4, period / 4)
            for index in range(bisect_left(ends, end - tolerance), bisect_left(ends, end + tolerance)):
                if index not in taken and _are_alike(model, pulses[index]):
                    members.append(index)
                    end, missed, lost = (
                        ends[index],
                        0,
                        _MOST_LOST * (1 + len(members) // LEAST_PULSES) if lost or len(members) > 1 else 0,
                    )
                    period = (end - origin) / steps
                    break
        return members

    def join(train: Piece, members: list[int]) -> None:
        for index in members:
            train.absorb(pulses[index])
        taken.update(members)

    for train in trains if pulses else []:
        join(train, follow(train, train.stop, train.period, LEAST_PULSES))
    for first, pulse in enumerate(pulses):
        for second in range(first + 1, min(first + 1 + _SUCCESSORS, len(pulses))):
            period = ends[second] - ends[first]
            if first in taken or second in taken or not _is_period(period, pulse, settings):
                continue
            members = follow(pulse, ends[second], period, 0) if _are_alike(pulse, pulses[second]) else []
            if len(members) + 2 >= LEAST_PULSES:
                join(pulse, [second, *members])
                taken.add(first)
                pulse.period = period
                new.append(pulse)
    return new, {pulses[index] for index in taken}
