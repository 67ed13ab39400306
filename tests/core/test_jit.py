"""Routines behave in a kernel as they do in the interpreter."""

import sys

import numpy as np
import pytest

from rfsense.core.jit import inline, kernel, lean_kernel, routine


@routine
def checked_ratio(top, bottom):
    if bottom < 0:
        raise ValueError("negative")
    return top / bottom


@inline
def tail(values, count):
    return values[-count:]


@lean_kernel
def mixed_ratios(whole, real):
    return checked_ratio(whole, 2) + checked_ratio(bottom=real, top=1.0)


@kernel
def doubled_tail(values):
    return tail(2 * values, 2), tail(values, 1)


def test_a_routine_takes_any_types_and_its_errors_reach_the_caller():
    assert mixed_ratios(3, 4.0) == mixed_ratios.py_func(3, 4.0) == 1.75
    assert mixed_ratios(3, 0.0) == np.inf
    with pytest.raises(ValueError, match="negative"):
        mixed_ratios(3, -1.0)


def test_a_view_from_an_inlined_routine_keeps_its_array_alive_and_no_longer():
    values = np.arange(5.0)
    doubled_tail(values)
    references = sys.getrefcount(values)
    doubled, last = doubled_tail(values)
    assert doubled.tolist() == [6, 8] and last.tolist() == [4]
    assert sys.getrefcount(values) > references
    del doubled, last
    assert sys.getrefcount(values) == references
