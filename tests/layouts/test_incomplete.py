import json
import re
import shlex

import pytest

from explainer.base.report import CheckFailed, InputError
from explainer.cli import main
from explainer.layouts import TARGETS, compare, parse_c, parse_rust
from explainer.layouts.sources import Gap

HEADER = "struct A { int x; }; struct B { long long t; };"
FINE = "#[repr(C)] struct A { x: i32 }\n"
CAUSES = {
    "other::T": "#[repr(C)] struct B { t: other::T }",
    "handle": "handle!(Device); #[repr(C)] struct B { t: Device }",
    "spaced": "spaced ! (Device , DEVICE) ; #[repr(C)] struct B { t: Device }",
    "STRUCT": "STRUCT! { struct B { t: i64, } }",
    "LENGTH": "#[repr(C)] struct B { t: [u8; LENGTH] }",
    "lengths": "lengths! { const N: usize = 8; } #[repr(C)] struct B { t: [u8; N] }",
    "B": "#[repr(C)] struct B<T> { t: T }",
}


def check(rust, header=HEADER, **options):
    return compare(parse_c(header), parse_rust(FINE + rust), TARGETS[0], **options)


@pytest.fixture
def run(tmp_path, capsys):
    def run(rust, *options):
        (tmp_path / "api.h").write_text(HEADER)
        (tmp_path / "lib.rs").write_text(rust)
        status = main(["compare", str(tmp_path / "api.h"), str(tmp_path / "lib.rs"), *options])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("cause", CAUSES)
def test_the_option_in_the_message_completes_the_comparison(cause, run):
    status, text = run(FINE + CAUSES[cause])
    assert status == 2 and "INCOMPLETE" in text
    option = shlex.split(re.search(r"--ignore .*?(?= \(in Python)", text)[0])
    assert option == ["--ignore", cause]
    assert run(FINE + CAUSES[cause], "--strict", *option)[0] == 0


def test_an_incomplete_report_is_not_ok(run):
    report = check(CAUSES["other::T"])
    assert (report.ok, bool(report), report.findings, report.incomplete) == (False, False, (), ("B",))
    with pytest.raises(CheckFailed, match="other::T"):
        report.raise_if_failed()
    data = json.loads(run(FINE + CAUSES["other::T"], "--json")[1])
    assert (data["ok"], data["incomplete"]) == (False, ["B"])


def test_an_incomplete_comparison_with_a_finding_exits_1(run):
    assert run("#[repr(C)] struct A { x: u8 }" + CAUSES["other::T"])[0] == 1


@pytest.mark.parametrize(
    ("name", "is_suppressed"),
    [
        *((name, True) for name in ("B", "Inner", "Time", "other::T", "T", "other", "oth*")),
        *((name, False) for name in ("t", "field", "declared", "u8")),
    ],
)
def test_ignore_takes_any_type_on_the_way_to_the_cause_and_no_other_word(name, is_suppressed):
    rust = "type Time = other::T; #[repr(C)] struct Inner { t: Time } #[repr(C)] struct B { t: Inner }"
    assert check(rust, ignore=name).ok == is_suppressed


@pytest.mark.parametrize("wording", ["reworded", "the macro unrelated! (the type unrelated is not declared)"])
def test_rewording_every_message_does_not_change_what_ignore_covers(wording, monkeypatch):
    header = parse_c(f"{HEADER} void f(long long t); enum {{ LIMIT = 1 }};")
    also = 'extern "C" { fn f(t: far::Time); } const LIMIT: u8 = far::LIMIT; mod missing;'

    def outcomes():
        results = []
        for cause, rust in CAUSES.items():
            for ignore in ([], ["unrelated"], [cause], [cause, "far", "missing"]):
                report = compare(header, parse_rust(FINE + rust + also), ignore=ignore, strict=True)
                results.append((report.ok, report.incomplete, report.checked, len(report.findings)))
        return results

    expected = outcomes()
    assert [ok for ok, *_ in expected] == [False, False, False, True] * len(CAUSES)
    monkeypatch.setattr(InputError, "__str__", lambda _: wording)
    monkeypatch.setattr(Gap, "__str__", lambda _: wording)
    assert check(CAUSES["other::T"]).not_checked == (wording,)
    assert outcomes() == expected


def test_what_an_ignored_cause_leaves_out_is_still_listed():
    report = check(CAUSES["handle"], ignore="handle!")
    assert report.ok and report.checked == ("A",) and report.not_checked[0].startswith("ignored: B (")


def test_a_struct_from_a_macro_is_paired_without_its_prefix():
    header = "struct VkA { int x; }; struct VkB { long long t; };"
    assert check(CAUSES["STRUCT"], header).incomplete == ("VkB",)


@pytest.mark.parametrize(
    "rust",
    [
        "#[repr(C)] struct B { _private: [u8; 0] }",
        "enum B {}",
        "type B = c_void;",
        "#[cfg(windows)] #[repr(C)] struct B { t: other::T }",
        "#[repr(C)] struct OnlyHere { t: other::T }",
    ],
)
def test_an_opaque_or_unshared_struct_leaves_the_comparison_complete(rust):
    assert check(rust).ok


def test_an_attribute_macro_is_ignored_by_its_name():
    rust = "#[tools::traced(level = 1)] #[repr(C)] struct B { t: i64 }"
    assert not check(rust, strict=True).ok and check(rust, strict=True, ignore="traced").ok


def test_an_ignored_macro_also_suppresses_the_parameters_that_need_it():
    sides = (
        'handle!(Device); extern "C" { fn wait(device: Device); }',
        "struct A { int x; }; void wait(void *device);",
    )
    assert not check(*sides, strict=True).ok and check(*sides, strict=True, ignore="handle").ok
