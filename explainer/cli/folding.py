"""Decide which parts of a published notebook are answers, and fold each answer under "Show the answer"."""

import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import chain, groupby
from typing import Any, NamedTuple

from nbformat.v4 import new_code_cell, new_markdown_cell

from explainer.cli.blank_copy import has_tag

ANSWER_TAG = "answer"
SUMMARY = "<summary>Show the answer</summary>"
# A Markdown cell that is one <details> element, which JupyterLab folds too.
DETAILS = re.compile(r"\s*<details>\s*(<summary>.*?</summary>)((?:(?!</details>).)*)</details>\s*", re.DOTALL)
ASSERT_LINE = re.compile(r"^assert .*[^(\\\n]\n", re.MULTILINE)
# In a notebook with no tagged answer, this is where the text after a Predict stops being its answer.
NEW_TOPIC = re.compile(r"^(?=#+ |\*\*Predict)", re.MULTILINE)
EXPLORER_ELEMENT = '<div class="explainer-page'


class PagePart(NamedTuple):
    """A cell, or a piece of one, and whether the reader must ask to see it."""

    cell: Any
    is_answer: bool


def fold_answers(cells: list[Any], uses_tags: bool) -> Iterator[Any]:
    """Yield the cells, with HTML around each answer. An output and the words after it share one fold.

    With `uses_tags`, the answers are the cells tagged `answer`. Otherwise they are what follows each Predict.
    """
    parts = _parts_by_tag(cells) if uses_tags else _parts_by_position(cells)
    for is_answer, neighbours in groupby(parts, key=lambda part: part.is_answer):
        if is_answer:
            yield f'<details class="answer">{SUMMARY}'
        yield from (part.cell for part in neighbours)
        if is_answer:
            yield "</details>"


def _parts_by_tag(cells: list[Any]) -> Iterator[PagePart]:
    for cell in cells:
        if not has_tag(cell, ANSWER_TAG):
            yield PagePart(cell, is_answer=False)
        elif cell.cell_type == "code":
            yield from _code_parts(cell, cell.source, folds_source=False)
        elif not (details := DETAILS.fullmatch(cell.source)):
            yield PagePart(cell, is_answer=True)
        elif details[1] == SUMMARY:  # Our fold takes the place of its own, so that one click opens it.
            cell.source = details[2]
            yield PagePart(cell, is_answer=True)
        else:  # It folds itself, under a label that its author chose.
            yield PagePart(cell, is_answer=False)


def _parts_by_position(cells: list[Any]) -> Iterator[PagePart]:
    state = "open"
    for cell in chain.from_iterable(map(_split_by_topic, cells)):
        is_text = cell.cell_type == "markdown"
        if "exercises" in cell.metadata or (is_text and NEW_TOPIC.match(cell.source)):
            state = "asked" if cell.source.startswith("**Predict") else "open"
            yield PagePart(cell, is_answer=False)
        elif state == "open":
            yield PagePart(cell, is_answer=False)
        elif cell.cell_type != "code":
            yield PagePart(cell, is_answer=True)
            state = "open" if is_text else "answering"
        elif (
            state == "asked"
        ):  # The question is about this code, so only its asserts and its output are hidden.
            yield from _code_parts(cell, ASSERT_LINE.sub("", cell.source), folds_source=False)
            state = "answering"
        else:
            yield from _code_parts(cell, cell.source, folds_source=True)


def _code_parts(cell: Any, source: str, folds_source: bool) -> Iterator[PagePart]:
    """Yield a code cell's source, and then each of its outputs, which is an answer unless it is an explorer."""
    if source.strip():
        shown = deepcopy(cell)
        shown.source, shown.outputs = source, []
        yield PagePart(shown, is_answer=folds_source)
    for output in cell.outputs:
        only_output = new_code_cell(outputs=[output], metadata={"transient": {"remove_source": True}})
        is_explorer = EXPLORER_ELEMENT in output.get("data", {}).get("text/html", "")
        yield PagePart(only_output, is_answer=not is_explorer)


def _split_by_topic(cell: Any) -> list[Any]:
    if cell.cell_type != "markdown" or "```" in cell.source or cell.get("attachments"):
        return [cell]
    return [new_markdown_cell(part) for part in NEW_TOPIC.split(cell.source) if part.strip()]
