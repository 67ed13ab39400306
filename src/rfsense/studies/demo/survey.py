"""The demo's survey."""

import tempfile
from dataclasses import replace
from pathlib import Path

from rfsense.report import survey as report
from rfsense.report.page import Section
from rfsense.spectrum import Burst, save_baseline, simulate, survey

_RATE, _DURATION_S = 1e6, 1.5
_FLAWS = ("rolloff", "drift", "dc", "quantisation")


def _sender(waveform: str, centre: float, width: float, starts: list[float], length: float) -> list[Burst]:
    return [
        Burst(start, start + length, centre - width / 2, centre + width / 2, 6, waveform) for start in starts
    ]


def section(seed: int) -> Section:
    """Survey a band twice, the second time with one sender more."""
    usual = [
        *_sender("fsk", -3e5, 4e4, [0.05, 0.3, 0.8, 1.05, 1.3], 0.03),
        *_sender("ook", -1.4e5, 2e4, [0.42, 1.17], 0.08),
        *_sender("ofdm", 3.2e5, 8e4, [0.15, 0.55, 0.95, 1.35], 0.04),
    ]
    newcomer = _sender("chirp", 1.3e5, 6e4, [0.66, 0.9, 1.14, 1.38], 0.05)
    before, now = (
        simulate(
            duration_s=_DURATION_S, sample_rate=_RATE, bursts=bursts, flaws=_FLAWS, seed=seed + day
        ).samples
        for day, bursts in enumerate((usual, usual + newcomer))
    )
    with tempfile.TemporaryDirectory() as folder:
        save_baseline(survey(before, _RATE), baseline := Path(folder, "usual.json"))
        drawn = report.section(survey(now, _RATE, baseline=baseline, channels=(-4e5, 4e5, 5e4)))
    story = (
        "Three devices are usual in this band, and were saved as a baseline. Today a fourth sends chirps, and one "
        "burst of the meter, which reports every 0.25 s, was lost."
    )
    return replace(drawn, blocks=[story, *drawn.blocks[:-1]], source=None)
