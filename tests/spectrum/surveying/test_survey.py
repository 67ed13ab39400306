import csv
import json
import lzma
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import rfsense
from rfsense.core.errors import InputError
from rfsense.core.tables import Table
from rfsense.recordings import write_recording
from rfsense.signals import complex_noise
from rfsense.spectrum import Burst, save_baseline, scan, simulate, survey
from rfsense.spectrum.surveying.periods import period_of, period_of_gaps
from rfsense.studies.demo import survey as demo

RATE = 1e6


def sender(waveform, centre, starts, length=0.02):
    return [Burst(start, start + length, centre - 2e4, centre + 2e4, 8, waveform) for start in starts]


def capture(bursts, duration=0.6, seed=0, flaws=()):
    return simulate(duration_s=duration, sample_rate=RATE, bursts=bursts, flaws=flaws, seed=seed).samples


METER = sender("fsk", 2e5, [0.02, 0.12, 0.32, 0.42, 0.52])
REMOTE = sender("ook", -2e5, [0.07, 0.26])


def stored(path, bursts, tuning=433e6, **more):
    write_recording(path, capture(bursts), sample_rate=RATE, center_frequency=tuning, **more)
    return path


def test_a_signal_is_counted_and_timed_through_a_lost_burst():
    remote, meter = survey(capture(METER + REMOTE), RATE).signals
    assert (meter.modulation, meter.count, meter.carrier, meter.new) == ("fsk", 5, False, None)
    assert (meter.symbol_rate, meter.period_s, meter.duty) == pytest.approx((1e4, 0.1, 0.1 / 0.6), rel=0.01)
    assert (meter.first_s, meter.last_s) == pytest.approx((0.02, 0.54), abs=1e-3)
    assert (remote.modulation, remote.count, remote.period_s) == ("ook", 2, None)


def test_two_senders_in_one_channel_stay_apart():
    signals = survey(capture(METER + sender("ofdm", 2e5, [0.07, 0.22, 0.37])), RATE).signals
    found = {s.modulation: (s.count, round(s.period_s, 3)) for s in signals}
    assert (found, len(signals)) == ({"fsk": (5, 0.1), "ofdm": (3, 0.15)}, 2)


def test_packets_of_many_lengths_are_one_signal():
    packets = [(0.02, 0.01), (0.09, 0.04), (0.2, 0.02), (0.37, 0.07), (0.5, 0.015)]
    (link,) = survey(capture([b for t, n in packets for b in sender("fsk", 2e5, [t], n)]), RATE).signals
    assert (link.count, link.period_s) == (5, None)


def test_a_hopper_is_one_signal_with_its_channels():
    hops = 1e5 * np.array([1, -3, 3, -1, 1, 3, -3, -1, 3, 1, -1, -3])
    bursts = [b for n, hop in enumerate(hops) for b in sender("psk", hop, [0.02 + 0.045 * n])]
    (hopper,) = survey(capture(bursts), RATE).signals
    assert (hopper.count, hopper.period_s) == (12, pytest.approx(0.045, rel=0.01))
    assert hopper.hops_hz == pytest.approx([-3e5, -1e5, 1e5, 3e5], abs=1e4)


@pytest.mark.parametrize(("moved", "counts"), [(4e4, [5]), (3e5, [3, 2])])
def test_a_sender_that_keeps_its_clock_may_drift_to_the_next_band_only(moved, counts):
    bursts = sender("ofdm", -1e5, [0.02, 0.12, 0.22]) + sender("ofdm", -1e5 + moved, [0.32, 0.42])
    signals = survey(capture(bursts), RATE).signals
    assert [s.count for s in signals] == counts
    assert not any(s.hops_hz for s in signals)


def test_like_senders_with_clocks_of_their_own_are_no_hopper():
    clocks = {-3e5: (0.01, 0.17), 1e5: (0.05, 0.14), 3e5: (0.11, 0.19)}
    bursts = [b for hz, (t, period) in clocks.items() for b in sender("ofdm", hz, t + period * np.arange(3))]
    assert [round(s.period_s, 2) for s in survey(capture(bursts), RATE).signals] == [0.17, 0.14, 0.19]


def test_a_carrier_is_a_signal_and_the_receivers_dc_offset_is_not():
    samples = capture([], flaws=["dc"]) + 0.02 * np.exp(0.6j * np.pi * np.arange(600_000))
    (tone,) = survey(samples, RATE).signals
    assert (tone.modulation, tone.carrier, tone.duty) == ("tone", True, pytest.approx(1, abs=0.01))
    assert tone.low_hz == pytest.approx(3e5, abs=100)
    assert not survey(samples, RATE, min_snr_db=tone.snr_db + 1).signals


def test_the_period_survives_jitter_and_random_gaps_have_none():
    rng = np.random.default_rng(0)
    times = np.flatnonzero(rng.random(200) > 0.4) * 30.0
    assert period_of_gaps(np.diff(times + rng.normal(0, 0.15, len(times)))) == pytest.approx(30, rel=1e-3)
    assert not any(period_of_gaps(rng.exponential(size=8)) for _ in range(50))


def test_occupancy_is_the_time_in_use_and_unknown_outside_the_band():
    result = survey(capture(METER + REMOTE), RATE, channels=(-2.5e5, 6.5e5, 1e5))
    expected = [0.04 / 0.6, 0, 0, 0, 0.1 / 0.6, 0, 0, 0, None]
    assert [channel.occupancy for channel in result.channels] == pytest.approx(expected, abs=0.003)


def test_recordings_at_other_tunings_and_times_share_one_scale_and_clock(tmp_path):
    noon = datetime(2024, 5, 1, 12, tzinfo=UTC)
    later = stored(tmp_path / "b.sigmf-meta", METER, start_time=noon + timedelta(seconds=60))
    earlier = stored(tmp_path / "a.sigmf-meta", sender("fsk", -2e5, [0.02, 0.22]), 433.4e6, start_time=noon)
    result = survey([later, earlier], channels=(433.15e6, 433.25e6, 1e5))
    (meter,), (channel,) = result.signals, result.channels
    assert (meter.count, result.start_time) == (7, noon)
    assert (meter.first_s, meter.last_s, meter.duty) == pytest.approx((0.02, 60.54, 0.14 / 1.2), abs=2e-3)
    assert (channel.low_hz, channel.occupancy) == (1.5e5, pytest.approx(meter.duty))
    with pytest.raises(InputError, match="tuning is known"):
        survey([later, capture(METER)], RATE)


def test_a_baseline_marks_what_it_lacks_and_forgets_nothing(tmp_path):
    path = tmp_path / "usual.json"
    save_baseline(survey(capture(METER), RATE), path)
    intruder = sender("ofdm", 2e5, [0.2])
    result = survey(capture(METER + REMOTE + intruder, seed=1), RATE, baseline=path)
    assert {s.modulation: s.new for s in result.signals} == {"fsk": False, "ook": True, "ofdm": True}
    save_baseline(survey(capture(REMOTE, seed=2), RATE, baseline=path), path)
    assert [s.new for s in survey(capture(METER + REMOTE), RATE, baseline=path).signals] == [False, False]


def test_a_baseline_of_the_first_version_opens_and_others_are_refused(tmp_path):
    entry = {"low_hz": 185e3, "high_hz": 215e3, "modulation": "fsk", "symbol_rate": 1e4}
    entry |= {"level_db": 68.0, "longest_s": 0.02, "hopper": False}
    first = {"format": "rfsense-baseline", "format_version": 1, "on_air": False, "signals": [entry]}
    path, samples = tmp_path / "usual.json", capture(METER)
    path.write_text(json.dumps(first))
    assert [s.new for s in survey(samples, RATE, baseline=path).signals] == [False]
    faults = {
        "later release": {"format_version": 2},
        "damaged": {"signals": [{"low_hz": 1}]},
        "not a baseline": {"format": "other"},
        "tuning is known": {"on_air": True},
    }
    for message, change in faults.items():
        path.write_text(json.dumps(first | change))
        with pytest.raises(InputError, match=message):
            survey(samples, RATE, baseline=path)


def test_the_command_names_a_bad_file_and_surveys_the_rest(cli, tmp_path):
    good = stored(tmp_path / "a.sigmf-meta", METER)
    done = cli("spectrum", "survey", tmp_path / "absent.cu8", good, good, "--json")
    assert (done.status, "absent.cu8" in done.err) == (2, True)
    assert [signal["count"] for signal in json.loads(done.out)["signals"]] == [10]
    done = cli("spectrum", "survey", tmp_path / "absent.cu8")
    assert (done.status, done.out, len(done.err.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("grid", ["1:2", "0:1M:0", "1M:0:1k", "0:1M:1", "a:b:c"])
def test_impossible_channels_are_refused(cli, grid):
    done = cli("spectrum", "survey", "absent.cu8", "--channels", grid)
    assert (done.status, "absent" in done.err) == (2, False)


@pytest.mark.slow
@pytest.mark.parametrize(("bursts", "pictures"), [([], 2), (METER + REMOTE, 5)])
def test_the_page_has_its_pictures(cli, tmp_path, bursts, pictures):
    page, recording = tmp_path / "page.html", stored(tmp_path / "a.sigmf-meta", bursts)
    assert cli("spectrum", "survey", recording, "--channels", "-1M:1M:50k", "--report", page).status == 0
    assert page.read_text().count("<img") == pictures


@pytest.mark.slow
def test_real_remote_controls_and_sensors_have_their_keying(data):
    for name, truth in json.loads((data / "rtl433/truth.json").read_text()).items():
        sent = [s for s in survey(rfsense.open(data / "rtl433" / name)).signals if not s.carrier]
        expected = truth["modulation"].lower(), len(truth["transmissions"])
        assert [(s.modulation, s.count) for s in sent] == [expected], name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "width_us", "interval_us"),
    [
        ("acurite", 232, 616),
        ("cresta", 500, 976),
        ("dsc", 256, 496),
        ("upm", 980, 1952),
        ("xc0348", 1472, 2500),
    ],
)
def test_real_pulses_are_as_long_as_rtl_433_measures_them(data, name, width_us, interval_us):
    """The figures are the commonest of each histogram that `rtl_433 -A` 22.11 prints."""
    (sent,) = (s for s in survey(data / "rtl433" / f"{name}_433.92M_250k.cu8").signals if not s.carrier)
    assert 1e6 * sent.pulse_width_s == pytest.approx(width_us, rel=0.07)
    assert 1e6 * sent.pulse_interval_s == pytest.approx(interval_us, rel=0.015)


def test_the_wider_band_and_the_deviation_are_those_sent():
    (fsk,) = survey(capture(METER), RATE).signals
    (link,) = survey(capture(sender("noise-like", 2e5, [0.1], 0.2)), RATE).signals
    assert (fsk.deviation_hz, link.modulation) == (pytest.approx(1.2e4, rel=0.05), None)
    assert (link.low99_hz, link.high99_hz) == pytest.approx((180.2e3, 219.8e3), abs=500)
    assert fsk.low99_hz < fsk.low_hz - 3e3 < fsk.high_hz + 3e3 < fsk.high99_hz


def test_a_sender_that_repeats_itself_has_the_period_of_its_volleys():
    starts = np.add.outer([0, 30, 90, 120, 150], 0.1 * np.arange(6)).ravel()
    assert period_of(starts, np.ones(len(starts))) == pytest.approx(30)


def test_a_dithered_interval_is_a_period_and_an_advertisers_channels_are_one_signal():
    starts = 0.01 + np.cumsum(np.random.default_rng(0).uniform(0.047, 0.053, 11))
    channels = enumerate((-3e5, 1e5, 3e5))
    (beacon,) = survey(
        capture([b for n, hz in channels for b in sender("psk", hz, starts + 0.004 * n, 0.003)]), RATE
    ).signals
    assert (beacon.count, len(beacon.hops_hz), beacon.period_s) == (33, 3, pytest.approx(0.05, rel=0.05))


def test_neither_an_outage_nor_a_schedule_of_captures_is_a_period():
    starts = np.add.outer([0, 3600, 7200, 10_800], np.arange(8.0)).ravel()
    assert period_of(starts, np.repeat([1, 2, 3, 4], 8)) == 1
    assert period_of(np.r_[0:50, 80:130, 500:550].astype(float), np.ones(150)) == 1


def test_a_hopper_is_found_beside_a_like_sender_and_one_hop_is_then_known(tmp_path):
    hops = 1e5 * np.array([1, -3, 3, -1, 1, 3, -3, -1, 3, 1, -1, -3, 3, 1, -3, -1])
    hopper = [b for n, hop in enumerate(hops) for b in sender("fsk", hop, [0.02 + 0.035 * n])]
    result = survey(capture(hopper + sender("fsk", 2e5, 0.01 + 0.061 * np.arange(9))), RATE)
    assert [(s.count, len(s.hops_hz)) for s in result.signals] == [(16, 4), (9, 0)]
    save_baseline(result, tmp_path / "usual.json")
    assert [s.new for s in survey(capture(hopper[:1]), RATE, baseline=tmp_path / "usual.json").signals] == [
        False
    ]


def test_the_tables_hold_each_signal_and_each_hour(cli, tmp_path):
    late = datetime(2024, 5, 1, 12, 59, 59, 700_000, tzinfo=UTC)
    recording = stored(tmp_path / "a.sigmf-meta", METER, start_time=late)
    signals = tmp_path / "s.csv"
    occupancy = tmp_path / "o.csv"
    options = (
        "--channels",
        "150k:350k:100k",
        "--csv",
        signals,
        "--occupancy-csv",
        occupancy,
        "--dbm-offset",
        -30,
    )
    result = cli("spectrum", "survey", recording, "--json", *options).json
    assert [(h["start_time"], h["recorded_s"]) for h in result["hours"]] == [
        ("2024-05-01T12:00:00Z", pytest.approx(0.3)),
        ("2024-05-01T13:00:00Z", pytest.approx(0.3)),
    ]
    (row,) = csv.DictReader(signals.read_text().splitlines())
    assert float(row["power_dbm"]) == pytest.approx(float(row["power_dbfs"]) - 30)
    used = [float(row["occupancy"]) for row in csv.DictReader(occupancy.read_text().splitlines())]
    assert used == pytest.approx([1 / 6, 0, 0.04 / 0.3, 0.04 / 0.3, 0, 0.2, 0.2, 0], abs=0.005)


@pytest.mark.slow
def test_the_demo_finds_the_newcomer_and_the_meters_period():
    table = next(block for block in demo.section(0).blocks if isinstance(block, Table))
    rows = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    assert [row["modulation"] for row in rows if "NEW" in (row["note"] or "")] == ["chirp"]
    assert (len(rows), rows[0]["count"], float(rows[0]["period s"])) == (4, 5, pytest.approx(0.25, rel=1e-3))


def test_scraps_of_a_burst_that_was_due_count_as_that_burst():
    tones = [Burst(0.22, 0.24, hz, hz, 5, "tone") for hz in (1.88e5, 2.12e5)]
    assert [(s.modulation, s.count) for s in survey(capture(METER + tones), RATE).signals] == [("fsk", 6)]
    untimely = [Burst(0.25, 0.27, 1.88e5, 1.88e5, 5, "tone")]
    assert [s.count for s in survey(capture(METER + untimely), RATE).signals] == [1, 5]


def test_a_faint_carrier_under_loud_bursts_is_still_a_tone():
    loud = [Burst(t, t + 0.06, 1e5, 1.4e5, 20, "ook") for t in (0.02, 0.12, 0.22)]
    samples = capture(loud) + 0.003 * np.exp(0.3j * np.pi * np.arange(600_000))
    assert [s.modulation for s in survey(samples, RATE).signals if s.carrier] == ["tone"]


@pytest.mark.parametrize(
    ("later", "is_new"),
    [
        (sender("noise-like", 2e5, [0.1], 0.05), True),
        (sender("fsk", 2e5, [0.1], 0.4), True),
        ([Burst(0.1, 0.12, 1.8e5, 2.2e5, 26, "fsk")], False),
    ],
    ids=["noise", "lasting", "closer"],
)
def test_a_jammer_on_a_known_channel_is_new_and_is_announced(tmp_path, later, is_new):
    save_baseline(survey(capture(METER), RATE), tmp_path / "usual.json")
    assert [s.new for s in survey(capture(later), RATE, baseline=tmp_path / "usual.json").signals] == [is_new]
    announced = []
    survey(capture(METER[:1] + later), RATE, on_signal=announced.append)
    assert len(announced) == 1 + is_new


def test_a_far_stronger_carrier_on_a_spur_is_new_and_a_drifting_one_is_not(tmp_path):
    time = np.arange(600_000) / RATE
    usual, drifting = np.exp(6e5j * np.pi * time), np.exp(2j * np.pi * (3e5 * time + 20 * time**2))
    save_baseline(survey(capture([]) + 0.004 * usual, RATE), path := tmp_path / "usual.json")
    assert [s.new for s in survey(capture([]) + 0.1 * usual, RATE, baseline=path).signals] == [True]
    (tone,) = survey(capture([]) + 0.004 * drifting, RATE, baseline=path).signals
    assert (tone.modulation, tone.new) == ("tone", False)


def test_an_untuned_file_that_comes_first_costs_no_other(cli, tmp_path):
    untuned, good = stored(tmp_path / "a.sigmf-meta", REMOTE, None), stored(tmp_path / "b.sigmf-meta", METER)
    done = cli("spectrum", "survey", untuned, good, stored(tmp_path / "c.sigmf-meta", METER), "--json")
    (result,) = done.lines
    assert (done.status, result["left_out"], [s["count"] for s in result["signals"]]) == (
        2,
        [str(untuned)],
        [10],
    )


def test_a_sender_whose_frequency_scatters_is_no_hopper():
    offsets = np.random.default_rng(1).uniform(-1.2e4, 1.2e4, 14)
    bursts = [b for n, hz in enumerate(offsets) for b in sender("ook", 2e5 + hz, [0.01 + 0.04 * n])]
    assert [(s.count, s.hops_hz) for s in survey(capture(bursts), RATE).signals] == [(14, ())]


@pytest.mark.parametrize("waveform", ["fsk", "ook"])
def test_a_signal_on_top_of_the_dc_offset_keeps_its_name(waveform):
    samples = capture(sender(waveform, 0, [0.1, 0.3, 0.5])) + 0.08
    assert [(s.modulation, s.count) for s in survey(samples, RATE).signals] == [(waveform, 3)]


@pytest.mark.slow
def test_real_devices_of_nearly_one_band_and_clock_stay_apart(data, tmp_path):
    paths = sorted((data / "rtl433").glob("*433.92M*"))
    assert sum(not signal.carrier for signal in survey(paths).signals) == len(paths) == 6
    save_baseline(survey(paths[:-1]), tmp_path / "usual.json")
    assert [s.new for s in survey(paths[-1], baseline=tmp_path / "usual.json").signals if not s.carrier] == [
        True
    ]


def hopping(rng, channels_hz, first_s, period_s, count):
    hops = np.concatenate([rng.permutation(channels_hz) for _ in range(count // len(channels_hz))])
    return [
        burst for n, hop in enumerate(hops) for burst in sender("fsk", hop, [first_s + period_s * n], 0.01)
    ]


@pytest.mark.parametrize("second_period", [0.025, 0.031])
def test_two_like_hoppers_that_are_on_together_are_two_signals(rng, second_period):
    first = hopping(rng, [-4e5, -2e5, 1e5, 3e5], 0.01, 0.025, 20)
    second = hopping(rng, [-3e5, -1e5, 2e5, 4e5], 0.016, second_period, 16)
    signals = survey(capture(first + second), RATE).signals
    assert [(s.count, len(s.hops_hz)) for s in signals] == [(20, 4), (16, 4)]
    assert [s.period_s for s in signals] == pytest.approx([0.025, second_period], rel=0.01)


def test_two_like_hoppers_that_share_their_channels_are_one_signal():
    channels = 1e5 * np.array([-4, -2.5, -1, 1, 2.5, 4])
    bursts = [b for n in range(22) for b in sender("fsk", channels[n % 6], [0.01 + 0.025 * n], 0.01)]
    bursts += [b for n in range(21) for b in sender("fsk", channels[(n + 3) % 6], [0.014 + 0.0255 * n], 0.01)]
    assert [(s.count, len(s.hops_hz)) for s in survey(capture(bursts), RATE).signals] == [(43, 6)]


def test_like_senders_that_send_at_random_are_no_hoppers(rng):
    channels = [-4e5, -2e5, 1e5, 3e5, -3e5, 2e5]
    starts = 0.01 + np.cumsum(rng.uniform(0.035, 0.08, (6, 7)), axis=1)
    bursts = [b for hz, own in zip(channels, starts, strict=True) for b in sender("fsk", hz, own, 0.01)]
    assert {s.hops_hz for s in survey(capture(bursts), RATE).signals} == {()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("ft8_busy.wav", {"fsk"}),
        ("adsb_1090M_2.4M.cs16.xz", {"ook", "pulsed"}),
        ("wifi_2437M_20M.cs16.xz", {"ofdm"}),
    ],
)
def test_real_signals_get_their_own_name_or_none(data, tmp_path, name, allowed):
    path = data / "air" / name
    if path.suffix == ".xz":
        (path := tmp_path / path.stem).write_bytes(lzma.decompress((data / "air" / name).read_bytes()))
    assert {s.modulation for s in survey(path).signals if not s.carrier} - {None} <= allowed


def test_a_beacon_on_a_keyed_sender_s_carrier_stays_apart_though_both_lose_bursts(rng):
    samples, carrier = complex_noise(rng, 4_200_000), 2 * np.exp(0.4j * np.pi * np.arange(20_000))
    for slot in (0, 1, 4, 5, 8):
        samples[20_000 + 500_000 * slot :][:20_000] += rng.integers(2, size=200).repeat(100) * carrier
    for slot in (0, 2, 3, 6, 7):
        samples[200_000 + 520_000 * slot :][:20_000] += carrier
    periods = {signal.modulation: signal.period_s for signal in survey(samples, RATE).signals}
    assert periods == pytest.approx({"ook": 0.5, "tone": 0.52}, rel=0.01)


def test_a_keyed_sender_is_one_signal_where_only_its_carrier_shows():
    rng = np.random.default_rng(0)
    samples, carrier = complex_noise(rng, 4_200_000), np.exp(0.4j * np.pi * np.arange(20_000))
    for slot, amplitude in enumerate([2, 2, 0.12, 2, 0.12, 2, 2, 0.12]):
        keying = rng.integers(2, size=200).repeat(100)
        samples[20_000 + 500_000 * slot :][:20_000] += amplitude * keying * carrier
    heard = scan(samples, RATE).detections
    assert min(event.high_hz - event.low_hz for event in heard) < 500
    assert [(s.modulation, s.count) for s in survey(samples, RATE).signals] == [("ook", len(heard))]
