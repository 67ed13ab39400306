import math

import pytest

from rfsense import InputError
from rfsense.stats.roots import solve_rising


@pytest.mark.parametrize(
    ("function", "root", "most_calls"),
    [
        (lambda x: math.expm1(x - 7.3), 7.3, 16),
        (lambda x: math.tanh(x + 40.1), -40.1, 24),
        (lambda x: x, 0.0, 2),
        (lambda x: (x - 0.3) ** 9, 0.3, 45),
        (lambda x: math.copysign(1, x - 0.3), 0.3, 45),
        (lambda x: math.inf if x > 0.9 else x - 0.3, 0.3, 12),
    ],
)
def test_smooth_roots_take_few_calls_and_others_no_more_than_bisection(function, root, most_calls):
    calls = []
    found = solve_rising(lambda x: calls.append(x) or function(x), 0.0, 1.0, 1e-10, 100.0)
    assert found == pytest.approx(root, abs=1e-10)
    assert len(calls) <= most_calls


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_root_beyond_the_limit_is_refused(sign):
    with pytest.raises(InputError, match="never reaches"):
        solve_rising(lambda x: x + sign * 101, 0.0, 1.0, 1e-10, 100.0)
