import json
import math

import numpy as np

from pyxphi.report.json_text import json_text


def test_numpys_types_and_numbers_that_are_not_finite_become_plain_json():
    value = {
        1: np.array([[1.5, math.inf], [2, 3]]),
        'a"\n力': (np.int64(3), np.float32("nan"), None, np.True_, "x"),
        "empty": [{}, []],
    }
    assert json.loads(json_text(value), parse_constant=str) == {
        "1": [[1.5, None], [2, 3]],
        'a"\n力': [3, None, None, True, "x"],
        "empty": [{}, []],
    }


def test_a_list_of_numbers_takes_one_line():
    assert json_text({"a": [{"b": [1, 2.5, None]}]}).splitlines() == [
        "{",
        '  "a": [',
        "    {",
        '      "b": [1, 2.5, null]',
        "    }",
        "  ]",
        "}",
    ]
