"""One piece of advice, and a list of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from textwrap import fill

from explainer.base.locations import Location
from explainer.base.tables import TERMINAL_WIDTH, counted, html_text

MOST_SHOWN = 5
BOX = "margin:12px 0;padding:2px 10px;border-left:3px solid #2f8fce;max-width:60em"
# The background is translucent, so that it suits a dark theme too.
CODE = "margin:4px 0;padding:3px 6px;background:rgba(47,143,206,0.12);white-space:pre-wrap"


@dataclass(frozen=True)
class Advice:
    """Something that makes a program slow on a GPU. `message` has the evidence, and what to change."""

    kind: str
    message: str
    location: Location = field(repr=False)
    importance: float = field(repr=False, compare=False)
    """Roughly how many operations of a warp are wasted. It only puts advice in order, and is never shown."""

    @property
    def file(self) -> str:
        return self.location.file

    @property
    def line(self) -> int:
        return self.location.line

    def __str__(self) -> str:
        code = f"  {self._numbered_code()}\n" if self.location.code else ""
        message = fill(
            self.message, TERMINAL_WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )
        return f"{self._heading()}\n{code}{message}"

    def _repr_html_(self) -> str:
        code = f'<pre style="{CODE}">{html_text(self._numbered_code())}</pre>' if self.location.code else ""
        return boxed(f"<b>{html_text(self._heading())}</b>\n{code}\n<div>{html_text(self.message)}</div>")

    def _numbered_code(self) -> str:
        return f"{self.line} | {self.location.code.strip()}"

    def _heading(self) -> str:
        return f"{self.location.file_name}:{self.line}: advice: {self.kind}"


class AdviceList(list[Advice]):
    """A list with the most important advice first. It shows only its first few items."""

    def __init__(self, items: Iterable[Advice] = ()) -> None:
        super().__init__(sorted(items, key=lambda advice: -advice.importance))

    def in_one_line(self, how_to_see: str) -> str:
        """Return a sentence that says that there is advice, or an empty string if there is none."""
        kinds = ", ".join(dict.fromkeys(advice.kind for advice in self))
        return kinds and f"Advice on speed ({kinds}): {how_to_see}"

    def __repr__(self) -> str:
        return "\n\n".join([*map(str, self[:MOST_SHOWN]), *self._closing()])

    def _repr_html_(self) -> str:
        items = [advice._repr_html_() for advice in self[:MOST_SHOWN]]
        return "".join(items + [f"<div>{html_text(text)}</div>" for text in self._closing()])

    def _closing(self) -> list[str]:
        if len(self) > MOST_SHOWN:
            return [f"{counted(len(self) - MOST_SHOWN, 'less important item')} not shown."]
        return [] if self else ["No advice on speed. A very small launch never gets any."]


def boxed(html: str) -> str:
    """Return HTML with the blue rule that marks advice."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{BOX}">{html}</div>'
