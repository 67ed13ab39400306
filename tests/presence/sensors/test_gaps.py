import numpy as np
import pytest

from rfsense.presence import Person, detect, simulate

GAPS = {
    "long": np.arange(200, 260),
    "at the end": np.arange(430, 600),
    "short and regular": (np.arange(0, 600, 80)[:, None] + np.arange(15)).ravel(),
}


def with_gap(people, gap, seed):
    frames = simulate(people, baseband=seed % 2 == 1, seed=seed).samples.copy()
    frames[gap] = 0
    return detect(frames, 20)


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("seed", range(3))
def test_dropped_frames_neither_make_nor_hide_a_person(gap, seed):
    assert with_gap([], GAPS[gap], seed).status == "not-detected"
    assert with_gap([Person(2, 15)], GAPS[gap], seed).status == "detected"


@pytest.mark.parametrize("gap", [slice(0, None, 2), slice(150, 450)])
def test_too_many_dropped_frames_give_no_answer(gap):
    result = with_gap([], gap, 0)
    assert (result.status, "dropped" in result.reason) == ("cannot-tell", True)
