import pytest

from rfsense import InputError, ris, stats

SMALL = ris.Scenario(antennas=2, elements=16)


def test_with_a_known_channel_it_matches_the_law():
    scenario = ris.Scenario(rician_factor=1e9, correlation=0, transmitter="line-of-sight")
    found = ris.size(scenario, elements=16, snapshots=100, pfa=1e-15, method="known-channel")
    needed = stats.law("ris-glrt", g=1, m=100).required_snr_db(0.9, 1e-15)
    assert found.element_snr_db == pytest.approx(needed - 33.113, abs=0.15)  # 8 antennas times 16² elements


def test_the_three_questions_agree_and_reach_the_pd():
    level = ris.size(SMALL, elements=16, snapshots=200)
    assert level.solved_for == "snr_db"
    assert level.interval[0] < level.snr_db < level.interval[1]
    assert ris.detection_probability(SMALL, level.snr_db, 200, trials=4000, seed=9) == pytest.approx(
        0.9, abs=0.02
    )
    known = {"element_snr_db": level.element_snr_db}
    assert ris.size(SMALL, snapshots=200, **known).elements == pytest.approx(16, abs=1)
    assert ris.size(SMALL, elements=16, **known).snapshots == pytest.approx(200, rel=0.15)


def test_elements_fill_whole_rows_and_an_easy_case_gets_the_least():
    planar = ris.Scenario(surface=ris.Surface(rows=4))
    assert ris.size(planar, snapshots=100, element_snr_db=-35, method="known-channel").elements % 4 == 0
    assert ris.size(planar, snapshots=100, element_snr_db=20, method="known-channel").elements == 4


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"elements": 8}, "exactly two"),
        ({"elements": 8, "snapshots": 9, "snr_db": 0}, "exactly two"),
        ({"elements": 8, "snr_db": 0, "element_snr_db": 0}, "one SNR"),
        ({"elements": 8, "snr_db": float("nan")}, "one SNR"),
        ({"elements": 8, "snapshots": 9, "pd": 1}, "`pd`"),
        ({"elements": 8, "snapshots": 9, "pfa": 0}, "false-alarm"),
        ({"elements": 0, "snapshots": 9}, "elements"),
        ({"elements": 8, "snapshots": 0}, "`snapshots`"),
        ({"elements": 10**6, "snapshots": 9}, "up to 16,384"),
        ({"elements": 64, "snapshots": 9, "method": "group-wise"}, "need 16 snapshots"),
        ({"elements": 8, "snr_db": -90, "method": "known-channel"}, "no snapshots up to"),
    ],
)
def test_bad_questions_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        ris.size(**settings)
