import dataclasses

import numpy as np
import pytest
from cases import EDGE_CASES, REFERENCE, as_tuples, set_join

import explainer as ex
from explainer import datasets
from explainer.data.plan_struct import FIELDS
from explainer.plan import join


@pytest.fixture(scope="module")
def run():
    return ex.run_plan(ex.build_plan(*datasets.lesson_graph().relations(), 8), "cpu")


def test_locate_skips_rows_without_work():
    work = [3, 0, 0, 9, 1, 0, 2, 1]
    yz = [(y, z) for y, length in enumerate(work) for z in range(length)]
    plan = ex.build_plan([(0, y) for y in range(8)], yz, [(0, z) for z in range(9)])
    assert [plan.locate(item) for item in range(16)] == [(r, k) for r, n in enumerate(work) for k in range(n)]
    for item in (-1, 16, 1.5):
        with pytest.raises(ex.InputError, match=r"item .* from 0 to 15"):
            plan.locate(item)


def test_a_tie_takes_its_candidates_from_yz():
    run = ex.run_plan(ex.build_plan([(0, 1)], [(1, 5), (1, 6)], [(0, 6), (0, 7)]), "cpu")
    assert run.block(0).candidates.tolist() == [5, 6] and run.block(0).hits.tolist() == [False, True]


@pytest.mark.parametrize("name", REFERENCE)
def test_the_numpy_join_equals_the_reference(name):
    case = REFERENCE[name]
    found = join(ex.build_plan(case["xy"], case["yz"], case["xz"], case["block_work_unit"]))
    assert [part.tolist() for part in found] == [
        case[key] for key in ("triangles", "block_counts", "block_offsets")
    ]


@pytest.mark.parametrize("name", EDGE_CASES)
def test_the_numpy_join_is_right_on_edge_cases(name):
    assert as_tuples(join(ex.build_plan(*EDGE_CASES[name], 7))[0]) == set_join(*EDGE_CASES[name])


def test_hits_come_from_probing_and_not_from_the_output(run):
    emptied = dataclasses.replace(run, triangles=run.triangles[:0])
    assert emptied.block(1).hits.sum() == 5


def test_a_plan_is_frozen(run):
    with pytest.raises(dataclasses.FrozenInstanceError):
        run.plan.block_work_unit = 2
    with pytest.raises(ValueError, match="read-only"):
        run.plan.xy_work_prefix[0] = 1


def test_blocks_cover_the_items_and_their_hits_are_the_output(run):
    blocks = [run.block(b) for b in range(run.plan.block_count)]
    assert np.concatenate([block.items for block in blocks]).tolist() == list(range(25))
    assert [block.hits.sum() for block in blocks] == run.block_counts.tolist() == [2, 5, 3, 1]
    assert np.concatenate([b.candidates[b.hits] for b in blocks]).tolist() == run.triangles[:, 2].tolist()


def test_the_struct_has_13_u32_fields_with_packed_scratch():
    case = REFERENCE["clique"]
    run = ex.run_plan(ex.build_plan(case["xy"], case["yz"], case["xz"], 4), "cpu")
    struct = run.to_struct()
    assert tuple(struct) == FIELDS and len(FIELDS) == 13
    assert all(value.dtype == np.uint32 for value in struct.values())
    assert struct["scratch_z"].tolist() == [z for _, _, z in case["triangles"]] + [0, 0]
    assert run.plan.buffers() == {name: (struct[name].size, struct[name].nbytes) for name in FIELDS[:10]}


def test_work_past_32_bits_is_summed_right_and_refused_by_the_struct():
    grid = np.indices((1700, 1700)).reshape(2, -1).T
    apart = grid + np.array([0, 1700])
    plan = ex.build_plan(grid, grid, apart, 2**20)
    assert plan.total_work == 1700**3 > 2**32
    assert plan.locate(plan.total_work - 1) == (1700**2 - 1, 1699)
    with pytest.raises(ex.InputError, match="total_work is 4,913,000,000"):
        ex.run_plan(plan, "cpu").to_struct()
    wrapped = ex.verify_plan({"xy_work_prefix": plan.xy_work_prefix.astype(np.uint32)}, grid, grid, apart)
    assert [finding.kind for finding in wrapped.findings] == ["wrapped"]


@pytest.mark.parametrize("unit", [0, -1, 2.5, True, None, "8"])
def test_a_bad_unit_is_named(unit):
    with pytest.raises(ex.InputError, match="block_work_unit"):
        ex.build_plan([], [], [], unit)


def test_a_bad_key_names_its_relation():
    with pytest.raises(ex.InputError, match="yz, row 1, column 0: key -3 is negative"):
        ex.build_plan([(0, 1)], [(1, 2), (-3, 2)], [(0, 2)])
