import tracemalloc

import numpy as np
import pytest

from rfsense.presence import Monitor, Person, Room, Walk, follow, simulate


def verdicts(person, duration_s, **options):
    scene = simulate([person], duration_s=duration_s, baseband=True, seed=1, **options)
    return list(follow(scene.samples, 20, sensor=options.get("sensor")))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"wavelength_m": 0.005, "room": Room((), 0)},
        {"sensor": "cw"},
        {"sensor": "fmcw"},
        {"sensor": "csi"},
    ],
)
@pytest.mark.slow
def test_a_pause_is_told_within_15_s_and_for_as_long_as_it_lasts(options):
    seen = verdicts(Person(snr_db=25, unevenness=0.1, pauses=[(50, 130)]), 170, **options)
    stopped = {v.end_s: v.detections[0].stopped_s for v in seen if v.detections and v.detections[0].stopped_s}
    assert 58 < min(stopped) <= 65
    assert list(stopped)[:-1] == list(np.arange(min(stopped), max(stopped), 3))
    assert 127 <= max(stopped) <= 135
    assert list(stopped.values()) == pytest.approx([50] * len(stopped), abs=3.5)
    assert seen[-1].detections[0].breaths_per_minute == pytest.approx(15, abs=1.5)


def test_someone_who_has_left_is_not_listed_for_ever():
    scene = simulate(
        [Person(1.4, snr_db=25, walk=Walk(60, 1, rests=True))], duration_s=110, baseband=True, seed=3
    )
    seen = list(follow(scene.samples[::-1], 20))
    assert not any(found.stopped_s for verdict in seen for found in verdict.detections)
    assert (seen[12].status, seen[-1].status) == ("detected", "not-detected")


@pytest.mark.slow
def test_memory_does_not_grow():
    frames, monitor = simulate(frame_rate=10, baseband=True, seed=0).samples, Monitor(10, step_s=30)
    tracemalloc.start()
    held = [(monitor.feed(frames), tracemalloc.get_traced_memory()[0])[1] for _ in range(20)]
    tracemalloc.stop()
    assert held[-1] < held[4] + frames.nbytes / 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_lone_slow_breather_who_stops_is_never_nobody(seed):
    person = Person(breaths_per_minute=11, snr_db=35, unevenness=0.2, pauses=[(55, 100)])
    scene = simulate([person], duration_s=100, room=Room((), 0), baseband=True, seed=seed)
    assert list(follow(scene.samples, 20))[-1].detections[0].stopped_s == pytest.approx(55, abs=4)


@pytest.mark.slow
@pytest.mark.parametrize("per_minute", [6, 8])
def test_someone_who_slows_down_and_then_stops_stays_listed(per_minute):
    people = (
        Person(snr_db=22, pauses=[(30, 130)]),
        Person(2, per_minute, snr_db=22, pauses=[(0, 30), (80, 130)]),
    )
    scene = simulate(people, duration_s=130, room=Room((0.6,), 0), baseband=True, seed=per_minute)
    seen = [verdict for verdict in follow(scene.samples, 20, fixed=True) if verdict.end_s >= 95]
    stopped = [verdict.detections[0].stopped_s for verdict in seen]
    assert stopped == pytest.approx([79] * len(seen), abs=4)
