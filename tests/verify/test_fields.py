import tracemalloc

import numpy as np
import pytest
from cases import REFERENCE

import explainer as ex
from explainer.verify.fields import CHECK_ORDER

CASE = REFERENCE["unsorted_with_duplicates"]
RELATIONS = CASE["xy"], CASE["yz"], CASE["xz"]


@pytest.fixture
def fields():
    run = ex.run_plan(ex.build_plan(*RELATIONS, 7), "cpu")
    return run.to_struct() | {"triangles": run.triangles}


def only_finding(fields):
    (finding,) = ex.verify_plan(fields, *RELATIONS).findings
    return finding


@pytest.mark.parametrize("name", REFERENCE)
def test_xlogs_own_results_pass(name):
    given = dict(REFERENCE[name])
    relations = [given.pop(key) for key in ("xy", "yz", "xz")]
    report = ex.verify_plan(given, *relations)
    assert report.ok and report.not_checked == ("scratch_x", "scratch_y", "scratch_z")


@pytest.mark.parametrize("name", CHECK_ORDER)
def test_one_wrong_entry_is_named_with_both_values(name, fields):
    index = 8 if np.ndim(fields[name]) else None
    right = fields[name][8 if index else ()].tolist()
    fields[name] = np.array(fields[name])
    fields[name][8 if index else ()] += 100
    finding = only_finding(fields)
    assert (finding.field, finding.index) == (name, index)
    assert np.array_equal(finding.expected, right) and np.array_equal(finding.found, np.add(right, 100))
    assert f"expected {finding.expected}, found {finding.found}" in finding.message
    with pytest.raises(AssertionError, match=name):
        ex.verify_plan(fields, *RELATIONS).raise_if_failed()


def test_an_inclusive_prefix_is_recognised(fields):
    inclusive = fields["xy_work_prefix"][1:]
    for found in (inclusive, np.append(inclusive, inclusive[-1])):
        assert only_finding({"xy_work_prefix": found}).kind == "inclusive-prefix"
    assert (
        only_finding(fields | {"block_offsets": np.cumsum(fields["block_counts"])}).kind == "inclusive-prefix"
    )
    assert only_finding({"xy_work_prefix": fields["xy_work_prefix"][:-1]}).kind == "wrong-length"


def test_order_within_a_block_and_unused_slots_are_not_checked(fields):
    for block, (offset, count) in enumerate(
        zip(fields["block_offsets"], fields["block_counts"], strict=True)
    ):
        fields["triangles"][offset : offset + count] = fields["triangles"][offset : offset + count][::-1]
        for axis in "xyz":
            slots = fields[f"scratch_{axis}"][7 * block : 7 * block + 7]
            slots[:count], slots[count:] = slots[:count][::-1], 999
    assert ex.verify_plan(fields, *RELATIONS).ok


def test_scratch_columns_must_move_together(fields):
    fields["scratch_z"][[7, 13]] = fields["scratch_z"][[13, 7]]
    assert only_finding(fields).field.startswith("scratch")


def test_triangles_belong_to_their_block_when_the_unit_is_known(fields):
    backwards = {"triangles": fields["triangles"][::-1]}
    assert ex.verify_plan(backwards, *RELATIONS).ok
    assert only_finding(backwards | {"block_work_unit": 7}).kind == "wrong-block"


def test_lost_and_repeated_triangles_are_found(fields):
    rows = fields["triangles"]
    assert only_finding({"triangles": np.delete(rows, 3, axis=0)}).expected == tuple(rows[3])
    assert only_finding({"triangles": []}).kind == "missing-triangle"
    assert "a repeat" in only_finding({"triangles": np.vstack([rows, rows[:1]])}).message
    assert only_finding(fields | {"scratch_x": [0]}).kind == "wrong-length"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"block_count": []}, "unknown field 'block_count'; did you mean 'block_counts'"),
        ({}, "nothing to check"),
        ({"block_work_unit": 7}, "nothing to check"),
        ({"block_counts": [1], "block_work_unit": 0}, "block_work_unit"),
        ({"xy_yz_end": [1.5]}, r"xy_yz_end\[0\] is 1.5"),
        ({"xy_yz_end": ["1"]}, "xy_yz_end must hold whole numbers"),
        ({"triangles": [1, 2, 3]}, r"shape \(n, 3\)"),
        ({"total_work": [1, 2]}, "one number"),
        ([1], "a PlanRun or a mapping"),
    ],
)
def test_unusable_fields_are_input_errors(given, message):
    with pytest.raises(ex.InputError, match=message):
        ex.verify_plan(given, *RELATIONS)


def test_a_short_list_is_checked_without_keeping_the_whole_join(fields):
    rows = fields["triangles"]
    finding = only_finding({"triangles": rows[-2:]})
    assert (finding.kind, finding.expected) == ("missing-triangle", tuple(rows[0]))
    assert f"({len(rows) - 2} missing and 0 extra; the join has {len(rows)} rows)" in finding.message
    for repeated in (rows[[-1, -1]], rows[[0, 0]]):
        assert (
            f"a repeat ({len(rows) - 1} missing and 1 extra" in only_finding({"triangles": repeated}).message
        )
    assert "not a triangle" in only_finding({"triangles": rows[-1:] + np.int64(2**32)}).message


def test_memory_depends_on_what_is_given_and_not_on_the_size_of_the_join():
    edges = np.column_stack(np.triu_indices(400, 1))
    plan = ex.build_plan(edges, edges, edges)
    # In a clique, every item is a hit.
    counts = np.diff(np.arange(plan.block_count) * 1024, append=plan.total_work)
    ex.verify_plan({"triangles": []}, *RELATIONS)
    tracemalloc.start()
    report = ex.verify_plan({"block_counts": counts, "triangles": [], "scratch_x": []}, edges, edges, edges)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [finding.field for finding in report.findings] == ["scratch_x", "triangles"]
    assert peak < 4 * plan.total_work
