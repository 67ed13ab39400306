"""Sensing: a weak transmitter at four antennas, recorded at another gain than the noise reference."""

from dataclasses import replace

from rfsense.core.types import Seed
from rfsense.report import sense as page
from rfsense.report.page import Section
from rfsense.spectrum.sensing.pipeline import sense
from rfsense.spectrum.sensing.simulation import simulate_sensing


def section(seed: Seed) -> Section:
    """Simulate, sense, and compare with the truth."""
    scene = simulate_sensing(antennas=4, block=256, blocks=120, snr_db=-6, gain_db=3, seed=seed)
    result = sense(scene.samples, 256, noise=scene.noise, sample_rate=1e6)
    occupied, flagged = set(scene.truth["occupied_blocks"]), {each.block for each in result.detections}
    story = (
        "A transmitter 6 dB under the noise comes and goes at four antennas. The noise is coloured and "
        "partly common to them, and the gain is 3 dB above that of the noise reference. "
        f"Of the {len(occupied)} blocks that hold it, {len(occupied & flagged)} were flagged; "
        f"of the other {result.tests - len(occupied)}, {len(flagged - occupied)}."
    )
    drawn = page.section(result)
    return replace(drawn, blocks=[story, *drawn.blocks], source=None)
