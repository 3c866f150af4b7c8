"""Extract the declarations from a pasted rustdoc page, so that they can be parsed as Rust."""

import re

HEADING = re.compile(
    r"^[ \t]*(Struct|Union|Enum|Type Alias|Type Definition) [\w:]+\s*(Copy item path)?\s*$|^Fields§?[ \t]*$",
    re.M,
)
# The label of the button that expands a long struct. It is pasted in the middle of the declaration.
TOGGLE = re.compile(r"Show \d+ (fields|variants)(?=\s|pub|[A-Z_a-z])")
DECLARATION = re.compile(
    r"""
    (?: (?:\#\[[^\]\n]{0,500}+\]\s*+){1,20}+ (?://.*+\s*+){0,50}+ | ^[ \t]* | (?=pub\ ) )
    (?:pub(?:\([\w ]+\))?\ )?
    (?: (?:struct|union|enum)\ \w+ [^{;\n]* (?:\s*where[^{;]*)? \s* (?P<open>\{)
      | struct\ \w+ [^;{\n]* (?:\([^;{]*\))? ;
      | (?:type|const|use)\ [^\n]* ;
    )""",
    re.M | re.X,
)


def declarations(text: str) -> str:
    """Return Rust source unchanged. From a page, return only the declarations, with their line numbers unchanged."""
    text = text.removeprefix("\ufeff").replace("\xa0", " ").replace("\u200b", "").replace("\r\n", "\n")
    is_page = bool(HEADING.search(text))
    text = TOGGLE.sub("", text)
    if not is_page:
        return text
    kept, position = [], 0
    while found := DECLARATION.search(text, position):
        end = _closing_brace(text, found.end()) if found["open"] else found.end()
        kept += ["\n" * text.count("\n", position, found.start()), text[found.start() : end]]
        position = end
    return "".join(kept)


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(text)
