import numpy as np
import pytest

from comd_driver.random_streams import Streams

IDS = np.array([0, 1, 31999])


def test_streams_give_the_numbers_of_the_original():
    streams = Streams(IDS, 123)
    seeds = [1103414455622051845, 1090393379563234445, 1885493395089977875]
    assert streams.states.tolist() == seeds
    normals = [-1.2132348220024591, 0.28145461886500583, -0.67452792998244693]
    assert streams.normal() == pytest.approx(normals, rel=1e-15)
    uniforms = [0.91971921666276202, 0.59213478535438036, 0.67560269312343113]
    assert Streams(IDS, 457).uniform().tolist() == uniforms
