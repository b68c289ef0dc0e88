import random

import pytest

from tests.support.results import results_of
from tests.support.synthetic import write_rank

SECONDS = 60


def nested_regions(rng, start_s, end_s, depth=4):
    edges = sorted(rng.sample(range(start_s, end_s + 1), min(4, end_s - start_s + 1)))
    for first_s, last_s in zip(edges[::2], edges[1::2], strict=False):
        yield rng.choice("abc"), first_s, last_s
        if depth and last_s - first_s > 2:
            yield from nested_regions(rng, first_s + 1, last_s - 1, depth - 1)


def own_seconds_within(regions, wanted):
    own_s = dict.fromkeys("abc", 0)
    for second in range(SECONDS):
        around = [name for name, start_s, end_s in regions if start_s <= second < end_s]
        if wanted in around:
            own_s[around[-1]] += 1
    return own_s


@pytest.mark.parametrize("seed", range(20))
def test_a_ranks_own_times_are_those_within_its_own_calls_of_the_region(tmp_path, seed):
    rng = random.Random(seed)
    programs = [list(nested_regions(rng, 0, SECONDS - 1)) for _ in range(2)]
    for rank, regions in enumerate(programs):
        swap = ("swap", SECONDS, SECONDS + 1, {"kind": "halo"})
        write_rank(tmp_path, rank, size=2, regions=[*regions, swap])
    wanted = rng.choice(programs[0])[0]
    results = results_of(tmp_path, wanted)
    for rank, time, regions in zip(
        results.run.ranks, results.breakdown.ranks, programs, strict=True
    ):
        paths, expected = rank.log.paths, own_seconds_within(regions, wanted)
        assert {name: time.path_ns[paths.named(name)].sum() / 1e9 for name in "abc"} == expected
        assert time.path_ns.sum() / 1e9 == sum(expected.values())
