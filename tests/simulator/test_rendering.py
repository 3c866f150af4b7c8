"""A finding is shown as a compiler would show it: as text, as HTML and as JSON."""

import json
import runpy
from html.parser import HTMLParser
from itertools import pairwise
from textwrap import dedent

import numpy as np
import pytest
from numba import cuda, int64
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

import explainer as ex
from explainer import simulator
from explainer.simulator.json_report import as_json

REDUCTION = """
    def kernel(values):
        s = cuda.shared.array(128, int64)
        t = cuda.threadIdx.x
        s[t] = values[t]
        cuda.syncthreads()
        stride = 64
        while stride > 0:
            if t < stride:
                s[t] += s[t + stride]
            stride //= 2
"""


def unindented(text):
    return dedent(text).strip("\n")


@pytest.fixture
def launch(tmp_path):
    """Give a function that saves some source as kernel.py, and launches its `kernel` with one block."""

    def save_and_launch(source, threads, *arguments):
        (tmp_path / "kernel.py").write_text(unindented(source) + "\n", "utf-8")
        kernel = runpy.run_path(str(tmp_path / "kernel.py"), {"cuda": cuda, "int64": int64})["kernel"]
        return ex.simulate(kernel, 1, threads, *arguments)

    return save_and_launch


def text_of(launch):
    """Return the text of a launch's only finding, without the folder of its file."""
    (finding,) = launch.findings
    return str(finding).removeprefix(finding.location.file.removesuffix("kernel.py"))


def underlined(launch):
    """Return the code that has carets under it in a launch's only finding, or None."""
    rows = text_of(launch).split("\n")
    for above, row in pairwise(rows):
        if "^" in row:
            return above[row.index("^") : row.rindex("^") + 1]
    return None


def test_a_race_shows_both_accesses_under_their_line(launch):
    assert text_of(launch(REDUCTION, 128, np.arange(128))) == unindented("""
        kernel.py:9: race: two threads of block 0 use s[32] with no barrier between them

          8 | if t < stride:
          9 |     s[t] += s[t + stride]
            |             ^^^^^^^^^^^^^ thread 0 reads s[32] (t = 0, stride = 32)
            |     ^^^^ thread 32 wrote s[32] (t = 32, stride = 64)

          note: This happened 63 times.

          fix: add a barrier at the end of the loop body.
          With this change, the launch has no findings.

          10 | stride //= 2
             + cuda.syncthreads()
    """)


def test_a_race_between_two_functions_shows_each_function_and_the_call(launch):
    source = """
        @cuda.jit(device=True)
        def peek(values, i):
            return values[i]

        def kernel(a):
            t = cuda.threadIdx.x
            seen = peek(a, 1 - t)
            a[t] = seen + 1
    """
    assert text_of(launch(source, 2, np.zeros(2))) == unindented("""
        kernel.py:8: race: two threads of one warp use a[0] with no barrier between them

          in kernel:
          7 | seen = peek(a, 1 - t)
            | thread 1 calls peek (t = 1)
          8 | a[t] = seen + 1
            | ^^^^ thread 0 writes a[0] (t = 0, seen = 0.0)
          in peek:
          3 | return values[i]
            |        ^^^^^^^^^ thread 1 read values[0], which is in a (i = 0)

          note: This happened 2 times.

          fix: add a barrier between the two uses of a.
          With this change, the launch has no findings.

          7 | seen = peek(a, 1 - t)
            + cuda.syncthreads()
          8 | a[t] = seen + 1
    """)


def test_a_deep_recursion_shows_only_its_first_and_last_calls(launch):
    source = """
        @cuda.jit(device=True)
        def descend(a, n):
            if n > 0:
                return descend(a, n - 1)
            return a[7]

        def kernel(a, depth):
            a[0] = descend(a, depth)
    """
    report = launch(source, 1, np.zeros(2), 50)
    assert len(report.findings[0].stack) == 52
    assert text_of(report) == unindented("""
        kernel.py:5: out-of-bounds: a[7] is outside the array, whose shape is (2,)

          in kernel:
          8 | a[0] = descend(a, depth)
            | thread 0 calls descend (depth = 50)
          in descend:
          3 | if n > 0:
          4 |     return descend(a, n - 1)
            |     thread 0 calls descend (n = 50), and 48 more calls follow
            |     thread 0 calls descend (n = 1)
          5 | return a[7]
            |        ^^^^ thread 0 reads a[7]
    """)


def test_without_source_a_finding_says_so_and_shows_every_variable():
    names = {}
    exec("def kernel(a):\n    i = 5\n    value = 1.5\n    a[i] = value", names)
    (finding,) = ex.simulate(names["kernel"], 1, 1, np.zeros(2)).findings
    assert str(finding) == unindented("""
        <string>:4: out-of-bounds: a[5] is outside the array, whose shape is (2,)

          4 | (the source is not available)
            | thread 0 writes a[5] (i = 5, value = 1.5)
    """)


def test_a_statement_over_several_lines_is_shown_whole(launch):
    source = """
        def kernel(a, out):
            i = cuda.grid(1)
            out[i] = (
                a[i]
                + max(a[i + 1],
                      0)
            )
            out[i] += 1
    """
    assert text_of(launch(source, 1, np.zeros(1), np.zeros(1))) == unindented("""
        kernel.py:5: out-of-bounds: a[1] is outside the array, whose shape is (1,)

          3 | out[i] = (
          4 |     a[i]
          5 |     + max(a[i + 1],
            |           ^^^^^^^^ thread 0 reads a[1] (i = 0)
          6 |           0)
          7 | )
    """)


def test_a_very_long_statement_is_cut_to_the_lines_near_the_label(launch):
    terms = "".join(f"        + a[{9 if number == 10 else 0}]\n" for number in range(20))
    text = text_of(launch(f"def kernel(a):\n    a[0] = (\n{terms}    )", 1, np.zeros(1)))
    assert [row.split()[0] for row in text.split("\n") if "+ a[" in row] == list(map(str, range(10, 17)))


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("a[0] = a[i - 5] + a[i]", "a[i]"),
        ("a[i] = a[0]", "a[i]"),
        ("a[0] = a[0] + a[cuda.grid(1) + 5]", "a[cuda.grid(1) + 5]"),
        ("if a[0]: pass\n    elif a[i]: pass", "a[i]"),
        ("if i:\n    \ta[0] = a[i]", "a[i]"),
        # Nothing is underlined if it is not certain which element is meant.
        ("a[0] = a[i] + a[5]", None),
        ("cuda.atomic.add(a, i, a[0])", None),
        ("cuda.atomic.add(a, i, a[cuda.grid(1)])", None),
    ],
)
def test_carets_mark_only_the_element_that_is_meant(launch, statement, expected):
    assert underlined(launch(f"def kernel(a, i):\n    {statement}", 1, np.zeros(2), 5)) == expected


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_html_keeps_the_users_tags_and_dollar_signs_as_text(launch):
    source = """
        def kernel(a):
            if a[0] <1:  # <i>$x$</i> &amp;
                raise ValueError("<script>$5 or $6</script>")
    """
    report = launch(source, 1, np.zeros(1))
    (finding,) = report.findings
    assert finding._repr_html_() in report._repr_html_()
    page = Page(finding._repr_html_())
    assert page.tags == {"div", "b", "pre", "span"}
    assert "".join(page.texts).split() == str(finding).split()
    assert "<i>$x$</i> &amp;" in str(finding) and "ValueError: <script>$5 or $6</script>" in str(finding)
    # Jupyter typesets whatever is between two dollar signs in one piece of text.
    assert max(text.count("$") for text in page.texts) == 1


def test_json_has_the_documented_keys(launch):
    summary, race = simulator.Summary(), launch(REDUCTION, 128, np.arange(128))
    summary.add(race)
    report = json.loads(as_json(summary, [race.lines], 1))
    assert set(report) == {
        "ok",
        "status",
        "launches",
        "checked",
        "not_checked",
        "not_simulated",
        "findings",
        "kernels",
        "advice",
    }
    assert (report["ok"], report["status"], report["launches"]) == (False, 1, 1)

    (finding,) = report["findings"]
    access = {"kind", "file", "line", "block", "thread", "array", "index", "stack"}
    assert set(finding) == access | {"message", "summary", "notes", "count", "scope", "other", "fix"}
    assert set(finding["fix"]) == {"description", "diff"}
    assert set(finding["other"]) == access
    assert [finding[key] for key in ("kind", "line", "thread", "index", "scope")] == [
        "race",
        9,
        0,
        32,
        "block",
    ]
    assert (finding["other"]["kind"], finding["other"]["thread"]) == ("write", 32)
    (frame,) = finding["other"]["stack"]
    assert set(frame) == {"file", "function", "line", "variables"} and frame["variables"]["stride"] == 64

    (kernel,) = report["kernels"]
    costs = {"runs", "sectors", "fewest_sectors", "bank_conflicts", "lane_utilisation"}
    assert kernel["name"] == "kernel" and set(kernel["lines"][0]) == {"file", "function", "line"} | costs


def test_threads_that_share_a_random_state_give_one_short_finding_on_the_users_line():
    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = xoroshiro128p_uniform_float32(states, cuda.threadIdx.x)

    with simulator.watched() as summary:
        draw[4, 32](create_xoroshiro128p_states(32, seed=1), np.zeros(128, np.float32))
    (finding,) = summary.findings
    text = repr(summary.report())
    assert finding.kind == "race" and str(finding).startswith(f"{__file__}:")
    assert len(text) < 1500 and "inside xoroshiro128p_uniform_float32" in text and "random.py" not in text
