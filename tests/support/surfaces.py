"""Families of 8 × 8 energy surfaces. The seed moves the minimum and changes the shape."""

from dataclasses import dataclass

import numpy as np

from pyxphi.experiment.search.bayesian import ModelSearch
from pyxphi.experiment.search.schedule import default_budget
from pyxphi.experiment.search.trials import Trial

GHZ = [1.2, 1.4, 1.6, 1.8, 2.0, 2.2, 2.4, 2.6]
CORES = [4, 8, 16, 24, 32, 40, 48, 60]
LEVELS = list(range(1, 9))
X, Y = np.meshgrid(np.linspace(0, 1, 8), np.linspace(0, 1, 8), indexing="ij")


@dataclass
class Surface:
    axes: tuple
    time_s: np.ndarray
    power_w: np.ndarray

    @property
    def energy_j(self):
        return self.time_s * self.power_w

    def measure(self, point, noise, random):
        """Time and energy of one execution. `noise` is the relative scatter of the energy."""
        time_error, power_error = np.exp(noise * np.array([0.8, 0.6]) * random.normal(size=2))
        time_s = self.time_s[point] * time_error
        return time_s, time_s * self.power_w[point] * power_error

    def excess(self, point):
        return self.energy_j[point] / self.energy_j.min() - 1


def searched(surface, noise, random, fails=lambda point: False, **settings):
    """Runs a whole search with the default budget. Returns the winner's point and the trials."""
    space = dict(zip("xy", surface.axes, strict=True))
    search = ModelSearch(space, default_budget(space), **settings)

    def point_of(config):
        return tuple(space[name].index(value) for name, value in config.items())

    trials = []
    while choice := search.next(trials):
        point = point_of(choice[0])
        trials.append(
            Trial(choice[0], *(() if fails(point) else surface.measure(point, noise, random)))
        )
    return point_of(search.winner(trials, [t.config for t in trials if t.time_s])), trials


def _of_energy(relative_energy, random, axes=(LEVELS, LEVELS)):
    """The shape lies in the power, in the time, or in both beside a trend that cancels."""
    time_s = [np.ones((8, 8)), relative_energy, 2 / (1 + X) / (1 + 0.5 * Y)][random.integers(3)]
    return Surface(axes, 10 * time_s, 100 * relative_energy / time_s)


def _machine(random, time_s):
    ghz, cores = np.meshgrid(GHZ, CORES, indexing="ij")
    power_w = random.uniform(40, 120) + random.uniform(3, 10) * ghz**3
    power_w = power_w + random.uniform(0.4, 1.5) * cores * ghz
    return Surface((GHZ, CORES), time_s(ghz, cores), power_w)


def amdahl(random):
    serial, contention = random.uniform(0.03, 0.3), random.uniform(0, 0.002)
    return _machine(
        random, lambda ghz, n: 100 * ((serial + (1 - serial) / n) / ghz + contention * n)
    )


def memory_bound(random):
    """Time stops falling where the memory bus is full, which leaves a crease."""
    floor = 1 / random.uniform(25, 90)
    return _machine(random, lambda ghz, n: 100 * (np.maximum(1 / (ghz * n), floor) + 0.01 / ghz))


def bowl(random):
    x, y = random.uniform(0.15, 0.85, 2)
    a, b = random.uniform(0.4, 3, 2)
    return _of_energy(1 + a * (X - x) ** 2 + b * (Y - y) ** 2, random)


def edge(random):
    slope, y = random.uniform(0.2, 0.8), random.uniform(0, 1)
    return _of_energy(1 + slope * (X if random.random() < 0.5 else 1 - X) + (Y - y) ** 2, random)


def corner(random):
    x, y = random.integers(2, size=2)
    a, b = random.uniform(0.15, 0.8, 2)
    return _of_energy((1 + a * abs(X - x)) * (1 + b * abs(Y - y) ** 1.5), random)


def valley(random):
    x, y = random.uniform(0.2, 0.8, 2)
    angle = random.uniform(0, np.pi)
    along = (X - x) * np.cos(angle) + (Y - y) * np.sin(angle)
    across = (Y - y) * np.cos(angle) - (X - x) * np.sin(angle)
    return _of_energy(1 + 3 * across**2 + 0.4 * along**2, random)


def curved_valley(random):
    floor = 0.15 + random.uniform(0.4, 0.8) * X**2
    return _of_energy(1 + 2 * (Y - floor) ** 2 + 0.4 * (X - random.uniform(0.2, 1)) ** 2, random)


def cone(random):
    x, y = random.integers(1, 7, size=2) / 7
    a, b = random.uniform(0.3, 1, 2)
    return _of_energy(1 + a * abs(X - x) + b * abs(Y - y), random)


def plateau(random):
    """Flat, but for one broad hollow."""
    x, y = random.uniform(0.1, 0.9, 2)
    return _of_energy(1.4 - 0.4 * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 0.12), random)


def step(random):
    """A cliff, such as where threads spill onto a second socket."""
    x, y = random.uniform(0.2, 0.9, 2)
    cliff = 0.2 * (random.uniform(0.35, 0.8) < Y)
    return _of_energy(1 + 0.8 * (X - x) ** 2 + 0.6 * (Y - y) ** 2 + cliff, random)


def two_basins(random):
    x, y = random.uniform(0.1, 0.35, 2)
    deep = 1 + 2 * ((X - x) ** 2 + (Y - y) ** 2)
    shallow = 1.08 + 2 * ((X - 1 + y) ** 2 + (Y - 1 + x) ** 2)
    return _of_energy(np.rot90(np.minimum(deep, shallow), random.integers(4)), random)


def categories(random):
    """One axis is eight names in no order, each with a cost of its own."""
    costs = random.permutation(np.linspace(1, 1.6, 8))[:, None]
    energy = costs * (1 + (Y - random.uniform(0, 1)) ** 2)
    return _of_energy(energy, random, axes=(list("abcdefgh"), LEVELS))


def steep_bowl(random):
    """Twenty times dearer in the far corner, so that only one configuration is good enough."""
    x, y = random.integers(8, size=2) / 7
    return _of_energy(1 + 10 * ((X - x) ** 2 + (Y - y) ** 2), random)


def cliff_edge(random):
    """Cheaper and cheaper, until a cache overflows."""
    last, y = random.integers(2, 7) / 7, random.uniform(0.1, 0.9)
    return _of_energy(1.5 - 0.4 * X + 0.45 * (last + 0.01 < X) + 0.8 * (Y - y) ** 2, random)


def uneven_shares(random):
    """Blocks of work that the cores cannot share evenly make the time a sawtooth."""
    blocks = random.integers(100, 300)
    return _machine(random, lambda ghz, n: (np.ceil(blocks / n) + 0.03 * blocks) / ghz)


def ripples(random):
    x, y = random.uniform(0.1, 0.9, 2)
    waves = np.sin(9 * X + random.uniform(0, 6)) * np.cos(8 * Y + random.uniform(0, 6))
    return _of_energy(1 + (X - x) ** 2 + (Y - y) ** 2 + 0.03 * waves, random)


def saddle(random):
    """Two opposite corners are cheap, one a little more so."""
    energy = 1.5 - 1.4 * (X - 0.5) * (Y - 0.5) + random.uniform(0.03, 0.08) * (X + Y)
    return _of_energy(np.rot90(energy, random.integers(4)), random)


def narrow_well(random):
    x, y = random.integers(1, 7, size=2) / 7
    squared = (X - x) ** 2 + (Y - y) ** 2
    return _of_energy(1.3 + 0.2 * squared - 0.3 * np.exp(-squared / 0.04), random)


FAMILIES = {
    family.__name__: family
    for family in (
        amdahl, memory_bound, bowl, edge, corner, valley, curved_valley, cone, plateau, step,
        two_basins, categories, steep_bowl, cliff_edge, uneven_shares, ripples, saddle, narrow_well,
    )
}  # fmt: skip
