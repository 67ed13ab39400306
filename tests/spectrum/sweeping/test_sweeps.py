import io
import json
import lzma
import os
import threading
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

import rfsense
from rfsense.core.errors import InputError
from rfsense.recordings.pipe import Inflow
from rfsense.spectrum import scan, survey

LOW, STEP = 400e6, 25e3


def boxes(events, step=STEP, tick=1.0, centred=0.5):
    """Each event as its sweeps and bins. rtl_power centres its first bin on the lower edge."""
    edges = [
        (
            e.start_s / tick,
            e.end_s / tick,
            *((hz - LOW) / step + centred for hz in (e.absolute_low_hz, e.absolute_high_hz)),
        )
        for e in events
    ]
    return [tuple(round(edge) for edge in box) for box in edges]


def test_both_tools_logs_open_with_their_bins_in_order(logs, rng):
    power = logs.noise(rng, 3, 100, 50, hop=50)
    log = rfsense.open(logs.rtl_power(power, hop=50))
    assert (log.format, log.shape, log.start_time) == (
        "rtl_power",
        (3, 100),
        datetime(2024, 5, 1, 11, 59, 30),
    )
    assert log.read() == pytest.approx(10 * np.log10(power) - 30, abs=0.006)
    assert log.plan.centres == pytest.approx(LOW + STEP * np.arange(100), abs=1)
    log = rfsense.open(logs.hackrf_sweep(power))
    assert (log.format, log.center_frequency) == ("hackrf_sweep", 450e6)
    assert log.read() == pytest.approx(10 * np.log10(power) - 70, abs=0.006)
    assert log.plan.centres == pytest.approx(LOW + 1e6 * (np.arange(100) + 0.5), abs=1)


NOISES = {
    "averaged": (200, {"averaged": 256}),
    "barely averaged": (200, {"averaged": 4}),
    "moving gain": (200, {"averaged": 256, "jitter_db": 0.7, "drift_db": 2}),
    "peak hold": (200, {"averaged": 256, "peak_hold": True}),
    "single transforms": (200, {"averaged": 1, "drift_db": 2}),
    "few single transforms": (6, {"averaged": 1}),
    "one sweep": (1, {"averaged": 16}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", NOISES)
def test_the_rate_holds_on_noise(logs, rng, kind):
    sweeps, options = NOISES[kind]
    results = [
        scan(logs.rtl_power(logs.noise(rng, sweeps, 1024, **options)), pfa=0.02)
        for _ in range(min(200 // sweeps, 30))
    ]
    assert sum(len(r.detections) + len(r.carriers) for r in results) <= sum(
        r.expected_false_alarms for r in results
    )


def busy(logs, rng, sweeps=120, **options):
    power = logs.noise(rng, sweeps, 512, 256, **options)
    power[10:13, 40:44] *= 2
    power[50:51, 200:350] *= 30  # brief and wide, across the next
    power[20:100, 270:272] *= 10
    power[15:, 450:460] *= 4  # on for most of the log
    power[:, 100:102] *= 8
    power[:, 130:190] *= 10
    return power


BUSY = [(10, 13, 40, 44), (15, 120, 450, 460), (20, 100, 270, 272), (50, 51, 207, 343)]


def test_transmissions_and_carriers_have_their_boxes(logs, rng):
    result = scan(logs.rtl_power(busy(logs, rng, jitter_db=0.2)))
    assert np.array(boxes(result.detections)) == pytest.approx(np.array(BUSY), abs=3)
    assert [box[:2] for box in boxes(result.detections)] == [box[:2] for box in BUSY]
    assert np.array(boxes(result.carriers)) == pytest.approx(
        np.array([(0, 120, 100, 102), (0, 120, 133, 187)]), abs=1
    )
    assert [e.snr_db for e in result.detections[:2]] == pytest.approx([0, 4.8], abs=0.7)


def test_a_signal_in_single_transforms_is_one_event(logs, rng):
    power = logs.noise(rng, 400, 100, 1, hop=5)
    power[100:130, 20:40] *= 10
    power[200:380, 70:73] *= 4
    found = boxes(scan(logs.hackrf_sweep(power, sharing=4)).detections, 1e6, 0.01, 0)
    assert np.array(found) == pytest.approx(np.array([(100, 130, 21, 39), (200, 380, 70, 73)]), abs=4)


def test_a_transmission_outlasts_its_block_and_the_noises_memory(logs, rng):
    power = logs.noise(rng, 2300, 64, 64)
    power[900:2200, 20:23] *= 5
    power[:1500, 40:42] *= 5
    result = scan(logs.rtl_power(power))
    assert (boxes(result.detections), result.carriers) == ([(0, 1500, 40, 42), (900, 2200, 20, 23)], ())


def test_a_step_of_the_gain_is_no_transmission(logs, rng):
    power = logs.noise(rng, 60, 1024, 256)
    power[40:] *= 10
    result = scan(logs.rtl_power(power))
    assert (result.detections, [(s.start_s, round(s.step_db)) for s in result.gain_steps]) == ((), [(40, 10)])


def test_a_log_as_people_save_it_gives_the_same_events(logs, rng):
    clean = logs.rtl_power(busy(logs, rng))
    lines = clean.read_text().splitlines()
    lines[30] = lines[30].rsplit(",", 3)[0] + ", -1.#J, -inf, nan"
    del lines[2], lines[500]
    messy = clean.with_name("messy.txt.xz")
    text = "\r\n".join(["date, time, low, high, step, samples, dB", *lines, lines[0][:90]])
    messy.write_bytes(lzma.compress(text.encode("utf-8-sig"), preset=0))
    assert boxes(scan(messy).detections) == boxes(scan(clean).detections)


def test_a_pause_and_a_clock_that_steps_back_split_a_transmission(logs, rng):
    power = logs.noise(rng, 90, 128, 256)
    power[20:70, 30:33] *= 10
    seconds = np.r_[0:30, 1000:1030, -2570:-2540]
    path = logs.rtl_power(power, seconds=seconds)
    result = scan(path)
    assert [e.end_s - e.start_s for e in result.detections] == pytest.approx([10, 30, 10])
    assert [e.start_time.strftime("%H:%M") for e in result.detections] == ["11:59", "12:16", "11:16"]
    assert survey(path).duration_s == pytest.approx(90)


def test_joined_logs_of_two_ranges_are_both_scanned(logs, rng):
    first, second = logs.noise(rng, 30, 128, 256), logs.noise(rng, 30, 128, 256)
    first[5:8, 10:12] *= 10
    second[5:8, 100:102] *= 10
    later = logs.rtl_power(second, step=2 * 25_000, seconds=np.arange(30, 60)).read_text()
    joined = logs.save((logs.rtl_power(first).read_text() + later).splitlines())
    assert boxes(scan(joined).detections) == [(5, 8, 10, 12), (35, 38, 200, 204)]


def test_a_survey_counts_and_times_a_beacon_hour_by_hour(logs, rng):
    power = logs.noise(rng, 300, 128, 256)
    for sweep in np.delete((np.arange(4, 300, 12.3)).astype(int), [5, 11]):
        power[sweep, 20:23] *= 10
    power[:, 90:92] *= 10
    result = survey(logs.rtl_power(power), channels=(400e6, 403e6, 1e5), dbm_offset=-40)
    beacon, carrier = result.signals
    assert (beacon.count, beacon.modulation, carrier.carrier) == (23, None, True)
    assert (beacon.period_s, beacon.power_dbm) == (
        pytest.approx(12.3, rel=0.01),
        pytest.approx(beacon.power_dbfs - 40),
    )
    assert [(f"{h.start_time:%H:%M}", h.recorded_s) for h in result.hours] == [("11:00", 30), ("12:00", 270)]
    assert [hour.channels[5] for hour in result.hours] == pytest.approx([3 / 30, 20 / 270])
    assert [round(c.occupancy, 2) for c in result.channels if c.occupancy] == [0.08, 1]


def test_a_pipe_reports_a_signal_before_the_next_sweep_is_written(logs, rng, tmp_path):
    power = logs.noise(rng, 40, 128, 256)
    power[20:, 60:70] *= 10
    lines = logs.rtl_power(power).read_text().splitlines(True)
    heard = threading.Event()
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    scan(logs.rtl_power(power))  # compiles, which the writer should not wait for
    in_time = []

    def write():
        with pipe.open("w") as file:
            print(*lines[:42], sep="", end="", file=file, flush=True)
            in_time.append(heard.wait(60))
            file.writelines(lines[42:])

    threading.Thread(target=write, daemon=True).start()
    (signal,) = survey(pipe, on_signal=lambda _: heard.set()).signals
    assert (in_time, signal.first_s, signal.last_s) == ([True], 20, 40)


def test_what_needs_samples_is_refused(cli, logs, rng, tmp_path):
    path = logs.rtl_power(logs.noise(rng, 8, 64, 16))
    with pytest.raises(InputError, match="needs samples"):
        scan(path, resolution_hz=100)
    with pytest.raises(InputError, match="no samples"):
        rfsense.spectrum.sense(path)
    done = cli("spectrum", "scan", path, "--extract", tmp_path / "events")
    assert (done.status, "no samples" in done.err) == (2, True)


@pytest.mark.slow
def test_a_real_log_shows_the_transponders_band(cli, data, tmp_path):
    for verb, name in (("scan", "detections"), ("survey", "signals")):
        done = cli(
            "spectrum", verb, data / "air/rtl_power.csv.xz", "--json", "--report", tmp_path / f"{verb}.html"
        )
        widest = max(json.loads(done.out)[name], key=lambda entry: entry["high_hz"] - entry["low_hz"])
        assert widest["absolute_low_hz"] == pytest.approx(1089e6, abs=1e6)


def test_a_log_that_trickles_in_gives_the_period_of_the_whole(logs, rng):
    power = logs.noise(rng, 90, 64, 256)
    power[12::15, 20:23] *= 10
    log = rfsense.open(logs.rtl_power(power, seconds=np.floor(4.92 * np.arange(90))))
    sweeps = [sweep._replace(is_latest=True) for sweep in log.sweeps()]
    trickle = replace(log, sweeps=lambda: iter(sweeps), inflow=Inflow(io.BytesIO(), closes=True))
    (whole,), (live,) = survey(log).signals, survey(trickle).signals
    assert (whole.count, live.count) == (6, 6)
    assert (whole.period_s, live.period_s) == pytest.approx((73.8, 73.8), abs=0.5)


def test_broadcasts_are_carriers_although_their_sidebands_waver(logs, rng):
    power, bins = logs.noise(rng, 60, 512, 200, hop=128), np.arange(512)
    for centre, level in {50: 3000, 90: 30, 130: 500, 300: 8, 420: 1000}.items():
        power *= 1 + level * np.exp(-0.5 * ((bins - centre) / rng.uniform(1.5, 3.5, (60, 1))) ** 2)
    result = scan(logs.rtl_power(power, hop=128))
    assert [(low + high) / 2 for _, _, low, high in boxes(result.carriers)] == pytest.approx(
        [50, 90, 130, 300, 420], abs=1
    )
    assert not result.detections


def test_a_weak_channel_beside_a_strong_one_is_a_carrier_and_a_hump_is_not(logs, rng):
    power = logs.noise(rng, 20, 2048, 200) * 10 ** (
        0.6 * np.exp(-0.5 * ((np.arange(2048) - 1500) / 120) ** 2)
    )
    power[:, 200:504] *= 100
    power[:, 520:824] *= 5
    found = np.array(boxes(scan(logs.rtl_power(power)).carriers))[:, 2:]
    assert found == pytest.approx(np.array([(215, 489), (535, 809)]), abs=8)


@pytest.mark.parametrize("bins", [(40, 220), (0, 256)])
def test_a_jammer_over_most_of_a_few_hops_is_not_taken_for_their_gain(logs, rng, bins):
    power = logs.noise(rng, 60, 256, 200)
    power[30:, slice(*bins)] *= 30
    ((first, stop, *band),) = boxes(scan(logs.rtl_power(power)).detections)
    assert (first, stop, band) == (30, 60, pytest.approx(list(bins), abs=20))  # of which 90% is listed


def test_steady_bands_that_fill_most_of_the_range_are_carriers(logs, rng):
    power = logs.noise(rng, 10, 1024, 200)
    for first in (5, 170, 335, 665, 830):
        power[:, first : first + 155] *= 30
    lows = [box[2] for box in boxes(scan(logs.rtl_power(power)).carriers)]
    assert lows == pytest.approx([13, 178, 343, 673, 838], abs=5)


def test_hops_that_a_joined_log_drops_are_not_counted_as_recorded(logs, rng):
    power = logs.noise(rng, 100, 128, 200)
    power[25:75, 100:104] *= 10
    later = logs.rtl_power(logs.noise(rng, 300, 64, 200), seconds=np.arange(100, 400)).read_text()
    joined = logs.save((logs.rtl_power(power).read_text() + later).splitlines())
    (channel,) = survey(joined, channels=(402.45e6, 402.6e6, 1.5e5)).channels
    assert channel.occupancy == pytest.approx(0.5, abs=0.02)


def test_a_missing_row_is_read_as_nan(logs, rng):
    lines = logs.rtl_power(logs.noise(rng, 4, 128, 16)).read_text().splitlines()
    is_missing = np.isnan(rfsense.open(logs.save(lines[:5] + lines[6:])).read())
    assert is_missing[2, 64:].all() and is_missing.sum() == 64


def test_a_log_under_titles_is_no_table(logs, rng):
    plain = logs.rtl_power(logs.noise(rng, 4, 128, 16))
    titled = logs.save(["Roof antenna", "gain,30", "", *plain.read_text().splitlines()])
    np.testing.assert_array_equal(rfsense.open(titled), rfsense.open(plain))


@pytest.mark.parametrize(
    ("old", "new"), [("2024-05-01", "01/05/2024"), (", ", ";"), (", ", '","'), (", ", "\t")]
)
def test_a_log_that_a_spreadsheet_saved_is_not_taken_for_samples(logs, rng, old, new):
    resaved = logs.save(
        logs.rtl_power(logs.noise(rng, 4, 128, 16)).read_text().replace(old, new).splitlines()
    )
    with pytest.raises(InputError, match="as the tool wrote it"):
        rfsense.open(resaved)
    assert rfsense.open(resaved, format="csv").format == "csv"
