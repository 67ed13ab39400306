"""The demo's transmitters: five of one model, each recorded four times through a different channel."""

from dataclasses import replace

from rfsense.emitters.evaluation import evaluate
from rfsense.emitters.simulation import simulate
from rfsense.report import emitters
from rfsense.report.page import Section


def section(seed: int) -> Section:
    """Tell simulated transmitters apart, with whole recordings held out."""
    scene = simulate(transmitters=5, recordings=4, records=8, seed=seed)
    drawn = emitters.section(evaluate(scene.recordings, snr_db=(-6, 0, 6, 12), seed=seed, jobs=1))
    story = (
        "Five simulated OFDM transmitters of one model differ only in the flaws of their hardware. Each was "
        "recorded four times at 12 dB, through a new channel every time, and every record is named by a model "
        "that never saw its recording."
    )
    return replace(drawn, blocks=[story, *drawn.blocks])
