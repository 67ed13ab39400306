"""Pieces into transmissions: relations, causes, trains, and the linker that applies them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from rfsense.spectrum.scanning.causes import is_part, name_of, surplus
from rfsense.spectrum.scanning.linking import Linker
from rfsense.spectrum.scanning.pieces import flat_piece
from rfsense.spectrum.scanning.relations import dependence
from rfsense.spectrum.scanning.settings import Settings


def piece(start, stop, low=0.1, high=0.2, power=100.0):
    return flat_piece(start, stop, low, high, power, 1.0)


def spans(*pieces, bridge=None):
    return [(p.start, p.stop) for p in Linker(Settings(1e6, 1e-6, bridge)).add(list(pieces), [], math.inf)]


@pytest.mark.parametrize("scale", [1, 16])
def test_a_gap_is_judged_by_the_signal_s_own_bandwidth(scale):
    def count(gap):
        band = 0.1 / scale, 0.2 / scale
        return len(spans(piece(0, 5000 * scale, *band), piece((5000 + gap) * scale, 12_000 * scale, *band)))

    assert (count(150), count(300)) == (1, 2)


def test_a_given_bridge_overrules_that():
    assert len(spans(piece(0, 5000), piece(5150, 9000), bridge=0)) == 2
    assert len(spans(piece(0, 5000), piece(25_000, 29_000), bridge=30_000)) == 1


def test_a_far_weaker_follower_is_another_transmission():
    assert len(spans(piece(0, 5000), piece(5150, 9000, power=3))) == 2


def test_merging_keeps_the_energy_and_the_spectrum():
    whole = piece(0, 1000, 0.1, 0.2, 3)
    whole.absorb(piece(0, 1000, 0.2, 0.3, 1))
    assert whole.energy == 4000
    assert whole.occupied == pytest.approx((0.1 + 0.1 * 0.05 / 0.75, 0.28))


@pytest.mark.parametrize(("length", "period", "count"), [(20, 9000, 1), (300, 3500, 1), (546, 4615, 12)])
def test_regular_pulses_are_a_train_but_regular_packets_are_not(length, period, count):
    assert len(spans(*(piece(k * period, k * period + length, 0.1, 0.3) for k in range(12)))) == count


def test_frames_at_random_times_form_no_train(rng):
    starts = np.cumsum(700 + rng.exponential(1500, 400)).round()
    assert len(spans(*(piece(start, start + 240, -0.5, 0.5) for start in starts))) == 400


def test_a_transmission_is_held_until_nothing_more_can_join_it():
    linker = Linker(Settings(1e6, 1e-6))
    assert linker.add([piece(60_000, 65_450)], [], 65_536) == []
    (track,) = linker.add([piece(65_600, 70_000)], [], 131_072)
    assert (track.start, track.stop) == (60_000, 70_000)


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        ((10_000, 50_000, -0.2, -0.1, 1.0), "image"),
        ((10_000, 50_000, 0.44, 0.46, 1.0), "harmonic"),
        ((10_000, 50_000, 0.06, 0.09, 200.0), "splatter"),
        ((50_010, 53_000, 0.12, 0.18, 1.0), "tail"),
        ((20_000, 24_000, -0.2, -0.1, 1.0), None),
        ((20_000, 24_000, 0.3, 0.35, 1.0), None),
        ((10_000, 50_000, -0.4, -0.3, 1e3), None),
    ],
)
def test_a_by_product_is_far_weaker_and_keeps_its_cause_s_time(child, expected):
    pair = piece(*child), piece(10_000, 50_000, power=1e4)
    is_folded = surplus(*pair, False) >= 0 and not is_part(*pair)
    assert (name_of(*pair, False) if is_folded else None) == expected


def test_a_constant_envelope_marks_a_neighbour_as_a_transmission_of_its_own():
    strong, gaussian = piece(10_000, 50_000, power=1e4), piece(10_000, 50_000, 0.22, 0.32, 2e3)
    constant = replace(gaussian, swing=0.05)
    assert surplus(gaussian, strong, False) > 0 > surplus(constant, strong, False)


def test_a_moment_belongs_to_a_signal_whose_power_moves_but_not_to_one_that_is_level():
    level, moment = piece(0, 500_000), piece(20_000, 24_000, 0.19, 0.2)
    assert surplus(moment, replace(level, swing=0.05), False) > 0 > surplus(moment, level, False)


def test_a_scrap_changes_neither_the_span_nor_the_band():
    whole = piece(1000, 41_000)
    whole.absorb(piece(500, 42_000, -0.4, 0.4, 0.1))
    assert (whole.start, whole.stop, whole.low, whole.high) == pytest.approx(
        (1000, 41_000, 0.1, 0.2), abs=0.01
    )


def test_a_dependence_in_a_small_part_of_two_long_pieces_fades():
    first, second = piece(0, 10_000), piece(0, 10_000, 0.3, 0.4)
    first.dependents[second] = second.dependents[first] = 0.8
    assert dependence(first, second) == 0.8
    first.absorb(piece(10_000, 100_000))
    second.absorb(piece(10_000, 100_000, 0.3, 0.4))
    assert dependence(first, second) == 0


@pytest.mark.parametrize(("gap", "count"), [(60_000, 1), (200_000, 2)])
def test_long_tones_join_across_the_gaps_of_morse_only(gap, count):
    assert len(spans(*(piece(start, start + 20_000, 0.1, 0.1001) for start in (0, 20_000 + gap)))) == count


@pytest.mark.parametrize(("low_hz", "count"), [(2000, 1), (400, 2)])
def test_a_short_tone_after_a_syllable_is_more_speech_only_in_the_talker_s_band(low_hz, count):
    syllable = replace(piece(0, 200_000, 1000e-6, 3000e-6), speech=1.0)
    assert len(spans(syllable, piece(350_000, 450_000, low_hz * 1e-6, (low_hz + 80) * 1e-6))) == count


@pytest.mark.parametrize(("delay", "count"), [(0, 1), (800_000, 2)])
def test_two_long_codes_are_tones_of_one_packet_only_if_they_start_and_stop_together(delay, count):
    def code(start, low):
        whole = piece(start, start + 4_000_000, low, low + 140e-6)
        return replace(whole, energy=whole.energy / 2, on=2_000_000, pulses=25, longest=150_000)

    assert len(spans(code(0, 0.1), code(delay, 0.1 + 380e-6))) == count


@pytest.mark.parametrize("place", [-0.15, 0.45, -0.075], ids=["image", "third harmonic", "elsewhere"])
@pytest.mark.parametrize(("power", "is_product"), [(1e4, False), (10.0, True)])
def test_a_tone_is_no_product_of_a_distant_burst_that_is_less_dense(place, power, is_product):
    burst = replace(piece(10_000, 36_000, power=1e6), is_restless=True)
    tone = piece(10_000, 36_000, place - 1e-4, place + 1e-4, power)
    assert (surplus(tone, burst, False) >= 0) == is_product


def test_a_pure_tone_is_no_second_tone_of_a_wide_code_that_is_on_with_it():
    code = replace(piece(10_000, 38_000, 0.336, 0.398), pulses=49, on=14_000, longest=800, is_restless=True)
    assert len(spans(code, piece(10_500, 37_500, 0.2298, 0.2302, 50.0))) == 2
