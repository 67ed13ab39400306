"""Presence: two people and a fan behind a wall, seen by a radar held in the hand."""

from dataclasses import replace

from rfsense.core.types import Seed
from rfsense.presence.detection.pipeline import detect
from rfsense.presence.sensors.range_axis import Layout
from rfsense.presence.simulation import Fan, Flaws, Person, simulate
from rfsense.report import presence as page
from rfsense.report.page import Section


def section(seed: Seed) -> Section:
    """Simulate, detect, and give the truth."""
    people = [Person(range_m=1.6, breaths_per_minute=14), Person(2.3, 36, depth_mm=1.5)]
    scene = simulate(people, duration_s=45, flaws=Flaws(shake_mm=1), fan=Fan(range_m=3.1), seed=seed)
    drawn = page.section(detect(scene.samples, scene.frame_rate, layout=Layout(bin_length=scene.bin_length)))
    story = (
        "Behind a wall at 0.6 m, an adult at 1.6 m breathes 14 times a minute, an infant at 2.3 m 36 times, "
        "and a fan runs at 3.1 m. The radar is held in a hand that shakes by 1 mm."
    )
    return replace(drawn, blocks=[story, *drawn.blocks], source=None)
