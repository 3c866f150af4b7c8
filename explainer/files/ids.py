"""From two columns of text to ids. Two spellings become one id only where they look alike, or are 1 and 1.0."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from explainer.data.columns import Column, narrowed, object_column
from explainer.files import arrow
from explainer.files.dialect import BREAK, NUMBER, SPREADSHEET_ERROR, EdgeListFile, plain_name, split
from explainer.files.pairs import Pairs
from explainer.files.table import PICK

# Ids that are nearly all numbers, with up to this share of words, are numbers with a fault among them.
STRAY_SHARE = 0.25
# A spreadsheet shows this many digits, and saves a longer number rounded, as 1.23457E+11.
SPREADSHEET_DIGITS = 11
# A spreadsheet's scientific format and printf's %g round shorter numbers too. R's 1e+05 is exact.
FIXED_DIGITS = r"[.,](\d+E|\d{5}e)\+"
NO_VALUE = {"null", "\\n", "nan", "none", "n/a", "#n/a"}
AS_TEXT = "If the ids are names, give text_ids=True (--text-ids)"


def read_ids(columns: list[Any], ends: tuple[int, int], lines: EdgeListFile) -> Pairs:
    """Return integers if every cell is plainly one, and otherwise positions in the sorted spellings."""
    both = pa.chunked_array([chunk for end in ends for chunk in columns[end].chunks], pa.string())
    if not lines.options.text_ids and (numbers := plain_integers(both)) is not None:
        return Pairs(*numbers.reshape(2, -1))
    codes, written = _encoded(both)
    spellings, notes = _without_remarks(
        pc.utf8_trim_whitespace(pc.replace_substring(written, BREAK, "\n")), lines
    )
    if not lines.options.text_ids and not pc.all(pc.string_is_ascii(spellings)).as_py():
        spellings = arrow.strings([plain_name(spelling) for spelling in spellings.to_pylist()])
    if not spellings.equals(written):
        merged, spellings = _encoded(pa.chunked_array([spellings]))
        codes = merged[codes]
    order = pc.sort_indices(spellings)
    ranks = np.empty(len(order), np.uint32)
    ranks[arrow.numbers(order)] = np.arange(len(order))
    codes, spellings = ranks[codes].reshape(2, -1), spellings.take(order)
    labels = object_column(spellings.to_pylist())
    if len(labels) and not labels[0]:  # An empty cell sorts first. A row of them is no edge.
        for row in np.flatnonzero((codes[0] == 0) != (codes[1] == 0))[:1].tolist():
            cells = split(lines.delimiter.join(each[row].as_py() for each in columns), lines.delimiter)
            lines.fail("an edge needs two ids, and one is missing", cells)
        codes, spellings, labels = codes[:, codes[0] > 0] - 1, spellings[1:], labels[1:]
    if lines.options.text_ids:
        return Pairs(codes[0], codes[1], notes, labels=labels)
    _check_numbers(
        codes,
        labels,
        arrow.flags(pc.match_substring_regex(spellings, f"^{NUMBER}$")),
        lines,
    )
    is_error = arrow.flags(pc.match_substring_regex(spellings, f"^(?:{SPREADSHEET_ERROR})$"))
    if is_error.any():
        error = labels[codes.T[is_error[codes.T]][0]]
        lines.fail(f"{error} is a spreadsheet's error value. Correct or remove the row. {AS_TEXT}", error)
    return Pairs(codes[0], codes[1], notes + _differing_in_case(spellings), labels=labels)


def plain_integers(column: Any) -> Column | None:
    """Return a column as int64, if each cell is the usual spelling of one."""
    try:
        column.slice(0, 100).cast(pa.int64())
        numbers = arrow.numbers(column.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    is_padded = pc.sum(pc.starts_with(column, "0")) != pc.sum(pc.equal(column, arrow.strings("0")[0]))
    return (
        None
        if is_padded or (numbers.min(initial=1) <= 0 and pc.any(pc.starts_with(column, "-0")).as_py())
        else numbers
    )


def whole_numbers(spellings: Column, fail: Callable[[str, str], NoReturn]) -> Column:
    """Return the integers that some different spellings stand for."""
    spelt: dict[int, str] = {}
    numbers = {}
    for spelling in sorted(spellings.tolist(), key=len):
        number = Decimal(spelling.replace(",", "."))
        may_be_rounded = number.adjusted() >= SPREADSHEET_DIGITS or re.search(FIXED_DIGITS, spelling)
        if int(number.as_tuple().exponent) > 0 and may_be_rounded:
            fail(
                f"a spreadsheet has rounded the id {spelling}, or may have; export the column as text",
                spelling,
            )
        if number != number.to_integral_value() or re.fullmatch(r"[1-9]\d{0,2},\d{3}", spelling):
            fail(f"the id {spelling} is not a whole number in plain digits. {PICK}. {AS_TEXT}", spelling)
        other = spelt.setdefault(int(number), spelling)
        if other != spelling and _plain_digits(other) != _plain_digits(spelling):
            fail(
                f"{other} and {spelling} may be one id or two. If one, spell them alike. {AS_TEXT}",
                spelling,
            )
        numbers[spelling] = int(number)
    return narrowed(object_column(map(numbers.get, spellings)))


def _plain_digits(spelling: str) -> str:
    """Return 1 for 1.0 and 1E+00. It leaves 01, and 1.000, which may be a thousand."""
    if re.search(r"[eE][+-]", spelling):
        return str(int(Decimal(spelling.replace(",", "."))))
    return re.sub(r"[.,](0?0?|0{4,})$", "", spelling)


def _without_remarks(spellings: Any, lines: EdgeListFile) -> tuple[Any, tuple[str, ...]]:
    """Cut the remark off `Bo  # met at school`, keep a name such as `Flat #4`, and stop where it may be either."""
    if not lines.signs or not pc.any(pc.match_substring_regex(spellings, lines.remark.pattern)).as_py():
        return spellings, ()
    names = spellings.to_pylist()
    known, quoted = set(names), set(re.findall(r'"([^"\n]*)"', lines.text))
    remarks = {name: found for name in names if (found := lines.remark.search(name)) and name not in quoted}
    follows_an_id = {name for name, found in remarks.items() if name[: found.start()] in known}
    is_spaced = {name for name, found in remarks.items() if not name[found.end() :][:1].strip()}
    suspects = follows_an_id | is_spaced
    if suspects and not follows_an_id & is_spaced and lines.options.comment is None:
        name = min(suspects)
        advice = "Give the signs that start a comment with comment= (--comment), or '' for none"
        lines.fail(f"{remarks[name][0].strip()} may start a remark, or be part of a name. {advice}", name)
    notes = (f"cut a remark off {len(suspects):,} of the ids, such as {min(suspects)!r}",) if suspects else ()
    return arrow.strings(
        [name[: remarks[name].start()] if name in suspects else name for name in names]
    ), notes


def _encoded(column: Any) -> tuple[Column, Any]:
    chunks = column.dictionary_encode().chunks or [arrow.strings([]).dictionary_encode()]
    return arrow.numbers(pa.chunked_array([chunk.indices for chunk in chunks])), chunks[-1].dictionary


def _check_numbers(codes: Column, labels: Column, is_number: Column, lines: EdgeListFile) -> None:
    if not is_number.any():
        return
    is_word = ~is_number[codes]
    if is_word.any() and (
        is_word.mean() <= STRAY_SHARE or all(each.lower() in NO_VALUE for each in labels[~is_number])
    ):
        word = labels[codes.T[is_word.T][0]]
        lines.fail(f"{word!r} is not a number, and the other ids are. {AS_TEXT}", word)
    whole_numbers(labels[np.unique(codes[~is_word.any(axis=1)])], lines.fail)


def _differing_in_case(spellings: Any) -> tuple[str, ...]:
    lower = pc.utf8_lower(spellings)
    counts = pc.value_counts(lower) if not lower.equals(spellings) else None
    if counts is None or len(counts) == len(spellings):
        return ()
    twins = np.flatnonzero(arrow.numbers(counts.field("counts")) > 1).tolist()
    example = " and ".join(
        map(repr, spellings.filter(pc.equal(lower, counts.field("values")[twins[0]])).to_pylist()[:3])
    )
    return (f"kept apart ids that differ only in case, such as {example} ({len(twins):,} in all)",)
