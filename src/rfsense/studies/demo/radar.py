"""The demo's radar: three targets seen from an aircraft, through spiky clutter and a jammer."""

from dataclasses import replace

from rfsense.radar.detection import detect
from rfsense.radar.pipeline.settings import Radar
from rfsense.radar.simulation import Clutter, Jammer, Target, simulate
from rfsense.report import radar as report
from rfsense.report.page import Section

_TARGETS = (
    Target(range=120, doppler=0.31, spatial_frequency=-0.12, snr_db=30),
    Target(range=126, doppler=0.31, spatial_frequency=-0.12, snr_db=50),
    Target(range=400, doppler=-0.25, spatial_frequency=0.13, snr_db=35),
)


def section(seed: int) -> Section:
    """Detect with the default, and count what an FFT with cell-averaging CFAR makes of the same scene."""
    clutter = Clutter(kind="k", shape=1, cnr_db=25, spread=0.01, ridge=1)
    scene = simulate(640, 8, 4, clutter=clutter, targets=_TARGETS, jammers=[Jammer(-0.35, 20)], seed=seed)
    radar = Radar(prf=2e3, center_frequency=1.3e9, bin_length=75, element_spacing=0.5)
    result = detect(scene.samples, scene.axes, radar=radar)
    classical = detect(scene.samples, scene.axes, radar=radar, method="ca-cfar")
    ranges = {target.range for target in _TARGETS}
    found = {target.range for target in classical.targets}
    story = (
        f"An airborne radar with 4 antennas sees {len(_TARGETS)} targets, one of them 20 dB below a neighbour, "
        "through K-distributed ground clutter and a noise jammer. An FFT with cell-averaging CFAR finds "
        f"{len(found & ranges)} of them, with false alarms in {len(found - ranges)} range cells."
    )
    drawn = report.section(result)
    return replace(drawn, blocks=[story, *drawn.blocks], source=None)
