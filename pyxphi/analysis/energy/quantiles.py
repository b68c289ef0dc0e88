"""Two quantiles in closed form, because importing scipy would slow every report down."""

from statistics import NormalDist

Z95 = 1.96


def student_95(free: float) -> float:
    """The 97.5 % point of Student's t, by Fisher's expansion. Under 3 degrees count as 3."""
    free = max(free, 3.0)
    return Z95 + 2.372 / free + 2.823 / free**2 + 2.556 / free**3 + 1.59 / free**4


def chi_square_above(free: float, chance: float) -> float:
    """The value that chi-square exceeds with that chance, after Wilson and Hilferty."""
    variance = 2 / (9 * free)
    return float(free * (1 - variance + NormalDist().inv_cdf(1 - chance) * variance**0.5) ** 3)
