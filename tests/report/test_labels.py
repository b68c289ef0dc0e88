from hypothesis import given
from hypothesis import strategies as st

from pyxphi.report.labels import distinct_labels


def test_names_that_differ_only_in_the_middle_show_the_difference():
    names = [f"/scratch/project/meshes/{part}/refined/mesh.h5" for part in ("wing", "nose")]
    assert distinct_labels([*names, "short"], 20) == [
        "…shes/wing/refined/…",
        "…shes/nose/refined/…",
        "short",
    ]


@given(st.lists(st.text("ab", max_size=5), unique=True, max_size=12))
def test_labels_are_short_and_distinct(middles):
    names = ["/".join(letter * 15 for letter in f"x{middle}x") for middle in middles]
    labels = distinct_labels(names, 16)
    assert len(set(labels)) == len(names)
    assert all(len(label) <= 16 for label in labels)
