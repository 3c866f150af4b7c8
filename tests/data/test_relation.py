import numpy as np
import pandas as pd
import pytest

import explainer as ex

PAIRS = [(5, 1), (0, 2**32 - 1), (5, 1), (5, 0)]


@pytest.mark.parametrize(
    "pairs",
    [
        PAIRS,
        set(PAIRS),
        iter(PAIRS),
        np.array(PAIRS, np.uint32),
        np.array(PAIRS, ">i8"),
        np.array(PAIRS, float),
        np.array(PAIRS, object),
        np.asfortranarray(PAIRS),
        pd.DataFrame(PAIRS, dtype="Int64"),
        pd.DataFrame(PAIRS, dtype="category"),
        ex.Relation(PAIRS),
    ],
    ids=lambda pairs: type(pairs).__name__,
)
def test_any_form_gives_the_same_sorted_set(pairs):
    relation = ex.Relation(pairs)
    assert list(relation) == sorted(set(PAIRS))
    assert relation.col0.dtype == relation.col1.dtype == np.uint32


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(0, 1), (2, -1)], "row 1, column 1: key -1 is negative"),
        ([(0, 1), (2.5, 1)], "row 1, column 0: key 2.5 is fractional"),
        (np.array([(0, 1), (2.5, 1)]), "row 1, column 0: key 2.5 is fractional"),
        ([(0, 1), (2**32, 1)], "row 1, column 0: key 4294967296 is too large"),
        ([(0, 2**80)], "row 0, column 1: .* too large"),
        (np.array([(0, np.inf)]), "row 0, column 1: .* too large"),
        ([(0, 1), (None, 1)], "row 1, column 0: the key is missing"),
        (np.array([(0, np.nan)]), "row 0, column 1: the key is missing"),
        (pd.DataFrame([(0, 1), (2, None)], dtype="Int64"), "row 1, column 1: the key is missing"),
        (np.ma.array([(0, 1)], mask=[(0, 1)]), "row 0, column 1: the key is missing"),
        ([(0, 1), (1, "2")], "row 1, column 1: key '2' is not a number"),
        ([(True, 1)], "row 0, column 0: key True is not a number"),
        ([(0, 1), (1, 2, 3)], "row 1 is not a pair"),
        (["ab"], "row 0 is not a pair"),
        (np.zeros((2, 5)), r"not \(2, 5\); transpose"),
        (np.zeros(4), r"shape \(m, 2\)"),
        (pd.DataFrame(np.zeros((1, 3))), r"shape \(m, 2\)"),
        (None, "not NoneType"),
        ("edges.txt", "read_graph"),
        (np.broadcast_to(np.uint32(0), (2**32, 2)), "the limit is 4,294,967,295"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_cause_and_the_place(pairs, message):
    with pytest.raises(ex.InputError, match=message):
        ex.Relation(pairs)


def test_the_callers_array_is_left_alone():
    pairs = np.array(PAIRS, np.uint32)
    ex.Relation(pairs), ex.Graph(pairs), ex.count_join(pairs, pairs, pairs)
    assert pairs.flags.writeable and pairs.tolist() == list(map(list, PAIRS))


def test_labels_reach_the_run_and_must_cover_the_keys():
    relation = ex.Relation([(0, 1)], labels=["a", "b"])
    assert (
        ex.run_plan(ex.build_plan(relation, [], []), "simulator", threads_per_block=1).plan.labels[1] == "b"
    )
    with pytest.raises(ex.InputError, match="each key up to 2"):
        ex.Relation([(0, 2)], labels=["a", "b"])
