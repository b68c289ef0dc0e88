"""Smooths a field in single or double precision: python smooth.py float32|float64"""

import sys

import numpy as np

import pyxphi

field = np.random.default_rng(0).random(1_000_000).astype(sys.argv[1])
keys = np.random.default_rng(1).random(200_000)
for _ in range(50):
    with pyxphi.region("smooth"):
        field[1:-1] = (field[:-2] + field[1:-1] + field[2:]) / 3
    with pyxphi.region("sort"):
        np.sort(keys)
