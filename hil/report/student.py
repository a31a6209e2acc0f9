"""Student's t distribution. scipy has it too, but is larger than all our other dependencies together."""

import math
from statistics import NormalDist


def critical_value(freedom: float, tail: float) -> float:
    """The t that is exceeded with the probability `tail`, which is at most 0.1."""
    # Newton's method. The tail is convex and the normal quantile is too small, so each step stays below.
    t = -NormalDist().inv_cdf(tail)
    while (step := _tail_over_density(freedom, t) - tail / _density(freedom, t)) > 1e-10 * t:
        t += step
    return t


def _density(freedom: float, t: float) -> float:
    scale = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    return math.exp(scale - (freedom + 1) / 2 * math.log1p(t * t / freedom)) / math.sqrt(freedom * math.pi)


def _tail_over_density(freedom: float, t: float) -> float:
    """By the hypergeometric series of the incomplete beta function."""
    x = freedom / (freedom + t * t)
    total, term, n = 0.0, 1.0, 0
    while term > 1e-16 * total:
        total += term
        term *= x * (freedom + 1 + 2 * n) / (freedom + 2 + 2 * n)
        n += 1
    return total * t / freedom
