"""The demo's scan."""

from dataclasses import replace

from rfsense.report import scan as report
from rfsense.report.page import Section
from rfsense.spectrum.scanning.scanner import scan
from rfsense.spectrum.simulation import simulate


def section(seed: int) -> Section:
    """Scan a second of a cheap receiver's output."""
    scene = simulate(seed=seed)
    drawn = report.section(scan(scene.samples, scene.sample_rate))
    story = (
        f"The scene holds {len(scene.bursts)} transmissions, the weakest at "
        f"{min(burst.snr_db for burst in scene.bursts):.0f} dB against the whole band's noise. The receiver has "
        "8 bits, a passband that rolls off, gain that drifts and steps, DC, spurs and impulses."
    )
    return replace(drawn, blocks=[story, *drawn.blocks], source=None)
