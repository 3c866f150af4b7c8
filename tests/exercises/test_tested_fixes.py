"""An exercise offers only a fix that passes it, and a repair exercise keeps that for its last hint."""

from dataclasses import replace

import pytest
from IPython.core.interactiveshell import InteractiveShell

import explainer as ex
from explainer import exercises, viz
from explainer.simulator.notebook import Extension

BARRIER, ATOMIC = "    cuda.syncthreads()\n", "cuda.atomic.add(degrees, keys[row], 1)"
# How each repair exercise is broken, and what its diff must add.
REPAIRS = {
    "missing_guard": ("    if row < len(work):\n    ", "", "if row < work.size:"),
    "missing_barrier": (BARRIER, "", "cuda.syncthreads()"),
    "lost_update": (ATOMIC, "degrees[keys[row]] += 1", ATOMIC),
}


@pytest.fixture
def edited(saved, monkeypatch):
    monkeypatch.setattr(exercises, "_LATEST", {})

    def edit(name, *edits):
        source = exercises.solution(name).rpartition("\n")[0]
        for old, new in edits:
            assert old in source
            source = source.replace(old, new)
        return saved(source)[name]

    return edit


def shown_in_report(name, **options):
    return replace(exercises.get(name), fix_as_hint=False, **options)


def own_fix(exercise, kernel, *case):
    """Return what the simulator alone suggests for one case."""
    return ex.simulate(kernel, *exercise.launch(*case)).findings[0].fix


def test_a_larger_case_gives_the_fix_when_the_smallest_ones_fails(edited):
    exercise = exercises.get("scan_tiles")
    kernel = edited("scan_tiles", (f"    {BARRIER}        stride *= 2", "        stride *= 2"))
    assert not exercises.check(exercise, own_fix(exercise, kernel, [7], 2).kernel).ok
    report = exercises.check(exercise, kernel)
    fix = report.findings[0].fix
    assert exercises.check(exercise, fix.kernel).ok and report.launch.findings[0].fix is fix
    assert fix.description in repr(report)


@pytest.mark.parametrize(
    ("options", "mistakes"),
    [({}, [("else 0", "else 1")]), ({"max_barriers": 0}, [])],
    ids=["oracle", "budget"],
)
def test_a_fix_that_leaves_the_exercise_failing_is_not_offered(edited, options, mistakes):
    exercise = shown_in_report("missing_barrier", cases=[([6, 5], 2)], **options)
    kernel = edited("missing_barrier", (BARRIER, ""), *mistakes)
    assert own_fix(exercise, kernel, [6, 5], 2)
    report = exercises.check(exercise, kernel)
    assert report.findings[0].kind == "race" and "syncthreads" not in repr(report) + repr(report.launch)


def test_a_fix_is_tested_once_when_it_is_first_shown_and_prints_nothing(edited, capsys):
    launched = []

    def launch(*case):
        launched.append(case)
        return exercises.get("missing_barrier").launch(*case)

    exercise = shown_in_report("missing_barrier", cases=[([6, 5], 2)], launch=launch)
    report = exercises.check(exercise, edited("missing_barrier", (BARRIER, "    print(thread)\n")))
    assert not report.ok and not exercises.progress().ok and len(launched) == 1 and capsys.readouterr().out
    assert "fix: add a barrier" in repr(report) and "fix: add a barrier" in report._repr_html_()
    assert len(launched) == 3 and not capsys.readouterr().out  # The edited kernel ran in two orders.


@pytest.mark.parametrize("name", REPAIRS)
def test_a_repairs_diff_is_its_last_hint_and_nowhere_else(edited, name):
    old, new, added = REPAIRS[name]
    report = exercises.check(name, edited(name, (old, new)))
    assert all(finding.fix is None for finding in report.launch.findings)
    for shown in (
        repr(report),
        report._repr_html_(),
        repr(report.launch),
        viz.explore_kernel(report).caption,
    ):
        assert added not in shown and "fix:" not in shown
    assert f"exercises.hint({name!r}, 3)" in exercises.hint(name, 2)
    assert any("+" in line and added in line for line in exercises.hint(name, 3).splitlines())


def test_the_explore_magic_opens_a_repairs_report_and_not_the_fixed_kernel(edited):
    kernel = edited("missing_barrier", (BARRIER, ""))
    shell = InteractiveShell(user_ns={"exercises": exercises, "kernel": kernel})
    extension = Extension(shell, explore=lambda opened: opened)
    try:
        report = shell.run_cell("exercises.check('missing_barrier', kernel)").result
        assert "cuda.syncthreads()" in shell.run_cell("exercises.hint('missing_barrier', 3)").result
        assert extension.explore("") is report and report.launch.findings[0].fix is None
    finally:
        extension.close()


def test_the_last_hint_follows_the_latest_attempt(edited):
    def hint_after(*edits):
        exercises.check("missing_barrier", edited("missing_barrier", *edits))
        return exercises.hint("missing_barrier", 3)

    assert "run the exercise's cell first" in exercises.hint("missing_barrier", 3)
    assert "mine[thread] = " in hint_after((BARRIER, ""), ("tile", "mine"))
    assert "No small change" in hint_after((BARRIER, ""), ("else 0", "else 1"))
    assert "nothing to fix" in hint_after()


def test_a_race_with_no_fix_gets_no_guess(edited):
    kernel = edited("shorter_length", ("if row < len(work):", "for row in range(len(work)):"))
    race, advice = exercises.check("shorter_length", kernel).findings
    assert race.kind == "same-value-race" and race.fix is None
    assert advice.message == "exercises.hint('shorter_length') gives a hint"
