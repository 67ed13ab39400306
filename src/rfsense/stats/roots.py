"""The root of a rising function of one variable.

SciPy has such solvers, but importing `scipy.optimize` takes longer than most commands that need a threshold.
"""

from collections.abc import Callable

from rfsense.core.errors import InputError

_MOST_STEPS = 200


def solve_rising(
    f: Callable[[float], float], start: float, step: float, within: float, limit: float
) -> float:
    """The root to `within` that distance, bracketed by doubling steps from `start` out to ±`limit`.

    >>> round(solve_rising(lambda x: x**3 - 1000, 0.0, 1.0, 1e-9, 100.0), 6)
    10.0
    """
    f_start = f(start)
    direction = 1 if f_start < 0 else -1
    while True:
        stop = min(max(start + direction * step, -limit), limit)
        f_stop = f(stop)
        if direction * f_stop >= 0:
            return _narrow(f, float(start), float(f_start), float(stop), float(f_stop), within)
        if abs(stop) == limit:
            raise InputError("this detector never reaches that probability; ask for a less extreme one")
        start, f_start, step = stop, f_stop, 2 * step


def _narrow(f: Callable[[float], float], a: float, fa: float, b: float, fb: float, within: float) -> float:
    """Chandrupatla's method: inverse quadratic interpolation where that is safe, and bisection elsewhere.

    The root stays between a, the newest point, and b. c is the point that was last dropped.
    """
    fraction = 0.5
    for _ in range(_MOST_STEPS):
        best, f_best = (a, fa) if abs(fa) < abs(fb) else (b, fb)
        margin = (within / 2 + 4e-16 * abs(best)) / abs(b - a)
        if f_best == 0 or margin > 0.5:
            break
        x = a + min(max(fraction, margin), 1 - margin) * (b - a)
        fx = float(f(x))
        if (fx < 0) == (fa < 0):
            c, fc = a, fa
        else:
            c, fc, b, fb = b, fb, a, fa
        a, fa = x, fx
        along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
        if rise**2 < along and (1 - rise) ** 2 < 1 - along:
            fraction = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
        else:
            fraction = 0.5
    return best
