import numpy as np

LIMITS = {"tile": {"dtype": "int8", "rank": {"max": 2}, "elements": {"max": 12}, "validates": False}}


def tile(x, *, multiples):
    return np.tile(x, multiples)
