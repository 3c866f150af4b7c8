import subprocess
import sys

WITHOUT_THE_PARSERS = """
import sys
sys.modules.update(dict.fromkeys(["tree_sitter", "tree_sitter_rust", "ziglang"]))
from explainer.layouts import HOW_TO_GET_CLANG, find_clang
print(find_clang.__name__, HOW_TO_GET_CLANG)
"""


def test_the_package_imports_without_tree_sitter_or_clang():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_THE_PARSERS], text=True)
    assert printed.startswith("find_clang put clang on PATH")
