"""The join on CPU threads, compiled with numba: the same answers as the kernels, by faster means."""

from explainer.backends.cpu.blocks import run_on
from explainer.backends.cpu.marks import MarkJoin
from explainer.backends.cpu.nodes import count_by_node
from explainer.backends.cpu.words import count_oriented

__all__ = ["MarkJoin", "count_by_node", "count_oriented", "run_on"]
