"""A port with a planted bug is caught, with a small case and the rule that it breaks."""

from bisect import bisect_left
from functools import partial
from itertools import accumulate

import pytest

import explainer as ex


def port(bug, xy, yz, xz, unit):
    xy, yz, xz = (list(relation) for relation in (xy, yz, xz))
    xz = yz if bug == "one relation" else xz
    if bug == "empty":
        max(yz)

    def span(relation, key):
        firsts = [first for first, _ in relation]
        if bug == "signed":
            firsts, key = [(first + 2**31) % 2**32 - 2**31 for first in firsts], (key + 2**31) % 2**32 - 2**31
        start, end = (
            bisect_left(firsts, key),
            bisect_left(firsts, (key + 1) % 2**32 if bug == "wrap" else key + 1),
        )
        return (0, 0) if bug == "absent" and start == end else (start, end)

    spans = [(*span(yz, y), *span(xz, x)) for x, y in xy]
    work = [b - a if bug == "always yz" else min(b - a, d - c) for a, b, c, d in spans]
    prefix, items = [0, *accumulate(work)], []
    for row, ((x, y), (a, b, c, d)) in enumerate(zip(xy, spans, strict=True)):
        sides = [z for _, z in yz[a:b]], [z for _, z in xz[c:d]]
        shorter, longer = sorted(sides[:: -1 if bug == "tie" else 1], key=len)
        longer = set(longer) | ({z for _, z in xz} if bug == "whole column" else set())
        is_lost = bug == "first equal row" and row and not work[row - 1]
        items += [
            (x, y, z) if z in longer and not is_lost and (z or bug != "zero") else None for z in shorter
        ]
    count = {"floor": len(items) // unit, "extra": len(items) // unit + 1}.get(bug, -(-len(items) // unit))
    probed = min(unit, 256) if bug == "one round" else unit
    blocks = [list(filter(None, items[b * unit :][:probed])) for b in range(count)]
    counts = list(map(len, blocks))
    offsets = list(accumulate(counts, initial=0))
    names = "xy_yz_start", "xy_yz_end", "xy_xz_start", "xy_xz_end"
    return {name: [ends[i] for ends in spans] for i, name in enumerate(names)} | {
        "xy_work_prefix": prefix[1:] + prefix[-1:] if bug == "inclusive" else prefix,
        "block_counts": counts,
        "block_offsets": [b * unit for b in range(count)] if bug == "offsets" else offsets[:-1],
        "triangles": [row for block in blocks for row in block],
    }


BUGS = {
    "tie": "the tie goes to yz",
    "wrap": "key + 1 wraps",
    "signed": "keys are unsigned",
    "zero": "0 is a key",
    "absent": "an absent key",
    "empty": "may be empty",
    "always yz": "shorter range",
    "one relation": "range in xz",
    "inclusive": "exclusive",
    "floor": "rounded up",
    "extra": "rounded up",
    "offsets": "sum of the counts",
    "first equal row": "rows of no work",
    "whole column": "own other range",
    "one round": "more than its threads",
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found_and_named(bug):
    _, case, rule = ex.verify_port(partial(port, bug)).findings
    assert BUGS[bug] in rule.message
    assert len(case.xy + case.yz + case.xz) <= 6 or bug == "one round"


def test_a_correct_port_passes_and_says_what_it_left_out():
    report = ex.verify_port(partial(port, None))
    assert report.ok and "triangles" in report.checked and "scratch_x" in report.not_checked
    assert ex.verify_port(lambda *given: ex.run_plan(ex.build_plan(*given), "cpu").to_struct()).ok


@pytest.mark.parametrize(
    ("fn", "kind"),
    [
        (lambda *given: None, "bad-result"),
        (lambda *given: {}, "bad-result"),
        (lambda *given: 1 / 0, "error"),
        (lambda *given: ex.build_plan(*given[:3]), "wrong-unit"),
    ],
)
def test_what_cannot_be_checked_is_a_finding(fn, kind):
    assert ex.verify_port(fn).findings[0].kind == kind
