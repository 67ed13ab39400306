"""How far a result can be trusted: what was left untested, and whether the tail follows its law."""

import math
from dataclasses import dataclass

from rfsense.core.errors import InputError
from rfsense.radar.pipeline.overview import STEPS_PER_DECADE, Overview
from rfsense.radar.results import MeasuredRate, Setup

#: A rate is measurable where this many false alarms are expected.
LEAST_EXPECTED = 10


@dataclass(frozen=True)
class Tally:
    """Counts that add up over segments."""

    tests: int = 0
    untested: int = 0
    blank_cells: int = 0
    signals_in_training: int = 0
    steady_segments: int = 0
    retrained_segments: int = 0
    stale_segments: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    def refuse_if_mostly_untested(self) -> None:
        if not self.tests + self.untested:
            raise InputError("every sample is zero; check the file")
        if self.untested >= self.tests:
            raise InputError(
                "the training cells are singular in most of the data: channels or cells repeat each other, "
                "many are blank, or there is no noise; remove repeated channels, check `axes`, or give "
                "`estimator='loaded'`"
            )

    def warnings(self) -> list[str]:
        messages = {
            f"{self.blank_cells:,} cells hold only zeros and were not tested": self.blank_cells,
            f"{self.untested:,} tests were not made: their training cells are singular or blank": self.untested,
            f"{self.signals_in_training:,} cells of `training` seem to hold a signal; the default method "
            "leaves such cells out, but a target like one that fills `training` stays hidden": (
                self.signals_in_training
            ),
            "a signal that `training` lacks is there most of the time; at its Doppler and angle, a block "
            "without it is detected more often than `pfa`": self.steady_segments,
            "the clutter has changed since `training` was recorded, so the recording's own cells were used in its "
            "place; a target that never leaves is then taken for clutter": self.retrained_segments,
            "the clutter has changed since `training` was recorded, and the recording is too short to train "
            "itself, so the false-alarm rate may be far off; record `training` again": self.stale_segments,
        }
        return [message for message, count in messages.items() if count]


def measured_rates(overview: Overview, tests: int) -> tuple[MeasuredRate, ...]:
    """The tail at each power of ten that so many tests can show."""
    rates, passed = (each[STEPS_PER_DECADE - 1 :: STEPS_PER_DECADE] for each in overview.exceedances())
    return tuple(
        MeasuredRate(10.0**-decade, int(count), 10.0**-decade * tests)
        for decade, (rate, count) in enumerate(zip(rates, passed, strict=True), 1)
        if rate * tests >= LEAST_EXPECTED and count >= 0
    )


def rate_warnings(measured: tuple[MeasuredRate, ...], setup: Setup, is_default: bool) -> list[str]:
    """Say what passes for clutter, and compare the tail with its law at rates that few targets can upset."""
    found = []
    if setup.train_along == "time" and setup.training is None:
        found.append(
            "each cell is trained on its own earlier and later blocks, so a target that never leaves is "
            "taken for clutter; to find one, give a recording without it as `training`"
        )
    cause = "the clutter does not suit this method (try the default)"
    if setup.training is not None:
        cause = "`training` differs from the recording in gain or clutter"
    elif is_default:
        cause = "the data is not clutter and noise along these `axes`"
    for rate in measured[: 2 if setup.recalibrate else 3]:
        ratio, margin = rate.passed / rate.expected, 1.8 + 10 / math.sqrt(rate.expected)
        if not 1 / margin <= ratio <= margin:
            found.append(
                f"{ratio:,.2f} times the expected number of tests pass at pfa {rate.pfa:g}, so the "
                f"false-alarm rate may be off: {cause}" + ", or targets are very many" * (ratio > 1)
            )
            break
    return found
