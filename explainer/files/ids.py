"""Turn two columns of text into ids. Two spellings become one id only if they look alike, or are like 1 and 1.0."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from explainer.base.report import InputError
from explainer.data.columns import Column, narrowed, object_column
from explainer.files.comments import cut_trailing_comments
from explainer.files.dialect import NUMBER, QUOTED_BREAK, SPREADSHEET_ERROR, EdgeListFile, normalise, split
from explainer.files.pairs import PICK_COLUMNS, Pairs
from explainer.files.table import to_arrow, to_numpy

# If at most this fraction of the ids are words and the rest are numbers, the words are probably mistakes.
MAX_MISTAKEN_WORDS = 0.25
# A spreadsheet shows this many digits, and saves a longer number rounded, as 1.23457E+11.
SPREADSHEET_DIGITS = 11
# A spreadsheet's scientific format and printf's %g round shorter numbers too. R's 1e+05 is exact.
ROUNDING_FORMAT = r"[.,](\d+E|\d{5}e)\+"
NULL_WORDS = {"null", "\\n", "nan", "none", "n/a", "#n/a"}
USE_TEXT_IDS = "If the ids are names, give text_ids=True (--text-ids)"


class BadId(InputError):
    """An id that cannot be read as a whole number. Its `spelling` lets a reader find the line."""

    def __init__(self, message: str, spelling: str = "") -> None:
        super().__init__(message)
        self.spelling = spelling


def read_ids(file: EdgeListFile, columns: list[Any], ends: tuple[int, int]) -> Pairs:
    """Return the columns at `ends` as integers if all are plain ones, or else as indices into sorted spellings."""
    both = pa.chunked_array([chunk for end in ends for chunk in columns[end].chunks], pa.string())
    if not file.options.text_ids and (numbers := plain_integers(both)) is not None:
        return Pairs(*numbers.reshape(2, -1))
    codes, spellings, notes = _encode_cleaned(file, both)
    codes, labels = codes.reshape(2, -1), object_column(spellings.to_pylist())
    if len(labels) and not labels[0]:  # An empty cell sorts first. A row with two of them is skipped.
        if len(half_empty := np.flatnonzero((codes[0] == 0) != (codes[1] == 0))):
            row = file.delimiter.join(column[int(half_empty[0])].as_py() for column in columns)
            file.reject("an edge needs two ids, and one is missing", split(row, file.delimiter))
        codes, spellings, labels = codes[:, codes[0] > 0] - 1, spellings[1:], labels[1:]
    if not file.options.text_ids:
        _check_numbers(file, codes, labels, to_numpy(pc.match_substring_regex(spellings, f"^{NUMBER}$")))
        is_error = to_numpy(pc.match_substring_regex(spellings, f"^(?:{SPREADSHEET_ERROR})$"))
        if is_error.any():
            error = labels[codes.T[is_error[codes.T]][0]]
            problem = f"{error} is a spreadsheet's error value. Correct or remove the row"
            file.reject(f"{problem}. {USE_TEXT_IDS}", error)
        notes += _note_on_letter_case(spellings)
    return Pairs(codes[0], codes[1], notes, labels=labels)


def plain_integers(column: Any) -> Column | None:
    """Return a column as int64, or None unless every cell is an integer with no leading zero."""
    try:
        column[:100].cast(pa.int64())  # A column of names fails here, at little cost.
        numbers = to_numpy(column.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    if pc.sum(pc.starts_with(column, "0")) != pc.sum(pc.equal(column, to_arrow(["0"])[0])):
        return None
    return None if numbers.min(initial=1) <= 0 and pc.any(pc.starts_with(column, "-0")).as_py() else numbers


def whole_numbers(spellings: Column) -> Column:
    """Return the integer for each of some distinct spellings, or raise BadId."""
    shortest_spelling: dict[int, str] = {}
    numbers = {}
    for text in sorted(spellings.tolist(), key=len):
        number = Decimal(text.replace(",", "."))
        may_be_rounded = number.adjusted() >= SPREADSHEET_DIGITS or re.search(ROUNDING_FORMAT, text)
        if int(number.as_tuple().exponent) > 0 and may_be_rounded:
            raise BadId(f"a spreadsheet has rounded the id {text}, or may have; export it as text", text)
        if number != number.to_integral_value() or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            problem = f"the id {text} is not a whole number in plain digits"
            raise BadId(f"{problem}. {PICK_COLUMNS}. {USE_TEXT_IDS}", text)
        other = shortest_spelling.setdefault(int(number), text)
        if other != text and _plain_digits(other) != _plain_digits(text):
            problem = f"{other} and {text} may be one id or two. If one, spell them alike"
            raise BadId(f"{problem}. {USE_TEXT_IDS}", text)
        numbers[text] = int(number)
    return narrowed(object_column(map(numbers.get, spellings)))


def _plain_digits(spelling: str) -> str:
    """Return 1 for 1.0 and 1E+00. It leaves 01 as it is, and 1.000, which may be a thousand."""
    if re.search(r"[eE][+-]", spelling):
        return str(int(Decimal(spelling.replace(",", "."))))
    return re.sub(r"[.,](0?0?|0{4,})$", "", spelling)


def _encode_cleaned(file: EdgeListFile, column: Any) -> tuple[Column, Any, tuple[str, ...]]:
    """Return a code for each cell, the sorted spellings that the codes index, and notes on what was cleaned."""
    codes, written = _encode(column)  # Encoding first means that each spelling is cleaned only once.
    trimmed = pc.utf8_trim_whitespace(pc.replace_substring(written, QUOTED_BREAK, "\n"))
    spellings, notes = cut_trailing_comments(file, trimmed)
    if not file.options.text_ids and not pc.all(pc.string_is_ascii(spellings)).as_py():
        spellings = to_arrow([normalise(spelling) for spelling in spellings.to_pylist()])
    if not spellings.equals(written):
        merged_codes, spellings = _encode(pa.chunked_array([spellings]))
        codes = merged_codes[codes]
    order = pc.sort_indices(spellings)
    ranks = np.empty(len(order), np.uint32)
    ranks[to_numpy(order)] = np.arange(len(order))
    return ranks[codes], spellings.take(order), notes


def _encode(column: Any) -> tuple[Column, Any]:
    chunks = column.dictionary_encode().chunks or [to_arrow([]).dictionary_encode()]
    return to_numpy(pa.chunked_array([chunk.indices for chunk in chunks])), chunks[-1].dictionary


def _check_numbers(file: EdgeListFile, codes: Column, labels: Column, is_number: Column) -> None:
    """Reject a few words among numbers, and a bad number in a column that has only numbers."""
    if not is_number.any():
        return
    is_word = ~is_number[codes]
    words_mean_null = all(word.lower() in NULL_WORDS for word in labels[~is_number])
    if is_word.any() and (words_mean_null or is_word.mean() <= MAX_MISTAKEN_WORDS):
        word = labels[codes.T[is_word.T][0]]
        file.reject(f"{word!r} is not a number, and the other ids are. {USE_TEXT_IDS}", word)
    try:
        whole_numbers(labels[np.unique(codes[~is_word.any(axis=1)])])
    except BadId as error:
        file.reject(str(error), error.spelling)


def _note_on_letter_case(spellings: Any) -> tuple[str, ...]:
    lower = pc.utf8_lower(spellings)
    counts = None if lower.equals(spellings) else pc.value_counts(lower)
    if counts is None or len(counts) == len(spellings):
        return ()
    repeated = np.flatnonzero(to_numpy(counts.field("counts")) > 1).tolist()
    variants = spellings.filter(pc.equal(lower, counts.field("values")[repeated[0]])).to_pylist()
    example = " and ".join(map(repr, variants[:3]))
    return (f"kept apart ids that differ only in case, such as {example} ({len(repeated):,} in all)",)
