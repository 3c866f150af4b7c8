"""Ask clang for the values of macros. One that is no integer makes an error on its own line, and is left out."""

import re
from collections.abc import Callable, Iterable, Sequence

from explainer.layouts.c.clang import CompileError

Compile = Callable[[str, Sequence[str]], tuple[str, str]]
MAX_ATTEMPTS = 20
DIRECTIVE = re.compile(r'(?m)^(?:# \d+ "(.+)"|#(define|undef) (\w+)( \S.*)?)')
# Values such as INT_FAST16_MAX are the choice of a libc, and the binding's may be another than ours.
COMPILERS_OWN = re.compile(r"<built-in>|[/\\](_*std[a-z]+\w*|limits|float|inttypes|features)\.h$")


def bodies(compile_with: Compile) -> dict[str, str]:
    """Return the macros that take no arguments and have a body."""
    defined: dict[str, str] = {}
    is_the_headers = False
    for file, verb, name, body in DIRECTIVE.findall(compile_with("", ("-E", "-dD"))[1]):
        if file:
            is_the_headers = not COMPILERS_OWN.search(file)
        else:
            defined[name] = body.strip() if is_the_headers and verb == "define" else ""
    return {name: body for name, body in defined.items() if body}


def values(compile_with: Compile, wanted: Iterable[str]) -> dict[str, tuple[int, int]]:
    """Return the value and the width in bits of those that are integers."""
    left = list(wanted)
    for _ in range(MAX_ATTEMPTS):
        if not left:
            break
        lines = [
            f"__attribute__((used)) static const unsigned long long explainer_{number}[] = "
            f"{{(unsigned long long)(({name}) | 0), ({name}) < 0, 8 * sizeof(({name}) | 0), 1}};"
            for number, name in enumerate(left)
        ]
        try:
            _, assembly = compile_with(
                "\n".join(['\n#line 0 "probe"\n', *lines]), ("-S", "-emit-llvm", "-ferror-limit=0")
            )
        except CompileError as error:
            failed = {int(line) - 1 for line in re.findall(r"(?m)^probe:(\d+):\d+: error", error.whole)}
            left = [name for number, name in enumerate(left) if failed and number not in failed]
            continue
        found = re.findall(r"explainer_(\d+) = .*\[i64 (-?\d+), i64 ([01]), i64 (\d+), i64 1\]", assembly)
        return {
            left[int(number)]: (int(value) if is_negative == "1" else int(value) % 2**64, int(bits))
            for number, value, is_negative, bits in found
            if int(bits) <= 64
        }
    return {}
