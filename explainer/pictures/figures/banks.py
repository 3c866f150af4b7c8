"""A picture of the shared-memory banks that a warp's lanes use. A tall stack of words is a bank conflict."""

from collections import defaultdict
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explainer.base.tables import counted
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import TITLE_HEIGHT, Box, Sheet
from explainer.pictures.drawing.palette import ALERT, BLUE, FAINT, INK
from explainer.pictures.drawing.still import expect, new_sheet, to_figure
from explainer.simulator import BANKS, WORD_BYTES, Launch, Request

MAX_ARRAYS = 4  # With more, the picture would be taller than a screen.
GUTTER, ROW_HEIGHT, HEADING_HEIGHT = 44, 17, 26


@dataclass(frozen=True)
class BankUse:
    """The lanes of a request that the banks serve together, and for each bank the lanes that use each word."""

    request: Request
    lanes: range
    words: dict[int, list[list[int]]]

    @property
    def transactions(self) -> int:
        return max(map(len, self.words.values()))


def plot_banks(launch: Launch, ax: Axes | None = None) -> Figure:
    """Return a picture of the banks that the first warp's lanes use, in its worst access to each shared array."""
    expect(launch, Launch, "simulate or run.launches")
    uses: dict[str, list[BankUse]] = defaultdict(list)
    for request in launch.trace.shared_requests():
        uses[request.array] += _bank_uses(request)
    worst = [max(found, key=lambda use: (use.transactions, len(use.words))) for found in uses.values()]
    worst.sort(key=lambda use: -use.transactions)
    shown = worst[:MAX_ARRAYS]
    counts = ", ".join(f"{use.transactions} for {use.request.array}" for use in shown)
    sheet = new_sheet(ax, f"Transactions in one warp's worst access: {counts or 'none'}")
    sheet.title("The banks that one warp uses. Each box is one word, and shows the lane that asks for it")
    sheet.height = TITLE_HEIGHT
    for use in shown:
        _draw_banks(sheet, use)
    if not shown:
        sheet.nothing("The trace has no access to shared memory by the first warp.")
    if any(len(lanes) > 1 for use in shown for words in use.words.values() for lanes in words):
        _add_note(sheet, "+ means that later lanes use the same word, which is not a conflict.")
    if len(worst) > len(shown):
        _add_note(sheet, f"Not shown: {counted(len(worst) - len(shown), 'more shared array')}.")
    if launch.trace.truncated:
        _add_note(sheet, "The trace was cut, so later accesses may be missing.")
    return to_figure(sheet, ax)


def _bank_uses(request: Request) -> list[BankUse]:
    """Split a request as the cost model does: it is whole for 4-byte elements, and in halves for 8-byte ones."""
    together = max(1, BANKS * WORD_BYTES // max(request.itemsize, WORD_BYTES))
    uses = []
    for part in sorted({lane // together for lane in request.offsets}):
        lanes = range(part * together, (part + 1) * together)
        lanes_by_word = defaultdict(list)
        for lane, offset in sorted(request.offsets.items()):
            if lane in lanes:
                for word in range(offset // WORD_BYTES, (offset + request.itemsize - 1) // WORD_BYTES + 1):
                    lanes_by_word[word].append(lane)
        words = defaultdict(list)
        for word, users in lanes_by_word.items():
            words[word % BANKS].append(users)
        uses.append(BankUse(request, lanes, dict(words)))
    return uses


def _draw_banks(sheet: Sheet, use: BankUse) -> None:
    """Add a heading, a row of the banks, and under it a row for each transaction."""
    heading = f"{lettering.shortened(use.request.array, 200)}, line {use.request.location.line}"
    if len(use.lanes) < BANKS:
        heading += f", lanes {use.lanes[0]} to {use.lanes[-1]}"
    heading += (
        f": {counted(use.transactions, 'transaction')}, so {counted(use.transactions - 1, 'bank conflict')}"
    )
    sheet.text((GUTTER, sheet.height + HEADING_HEIGHT / 2), heading, INK, "start")
    banks = Box(GUTTER, sheet.height + HEADING_HEIGHT, (sheet.width - GUTTER - 2) / BANKS, ROW_HEIGHT)
    sheet.label(banks, "bank")
    sheet.label(banks.lowered(ROW_HEIGHT), "lane")
    for bank in range(BANKS):
        sheet.note(banks.column(bank).at(0.5, 0.5), bank)
        words = use.words.get(bank, [])
        for row in range(use.transactions):
            box = banks.column(bank).lowered((row + 1) * ROW_HEIGHT)
            if row < len(words):
                first, *others = words[row]
                sheet.cell(box, ALERT if row else BLUE, 0.35, f"{first}+" if others else first)
            else:
                sheet.cell(box, FAINT)
    sheet.height = banks.y + (use.transactions + 1) * ROW_HEIGHT + 8


def _add_note(sheet: Sheet, text: str) -> None:
    sheet.note((GUTTER, sheet.height + ROW_HEIGHT / 2), text, "start")
    sheet.height += ROW_HEIGHT
