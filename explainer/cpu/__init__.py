"""The join on CPU threads, compiled with numba: the same answers as the kernels, by faster means."""

from explainer.cpu.blocks import block_offsets
from explainer.cpu.marks import MarkJoin
from explainer.cpu.words import count_oriented

__all__ = ["MarkJoin", "block_offsets", "count_oriented"]
