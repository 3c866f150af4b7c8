"""The join on CPU threads, compiled with numba: the same answers as the kernels, by faster means."""

from explainer.backends.cpu.blocks import run_on
from explainer.backends.cpu.hubs import HubJoin
from explainer.backends.cpu.marks import MarkJoin
from explainer.backends.cpu.nodes import count_by_node

__all__ = ["HubJoin", "MarkJoin", "count_by_node", "run_on"]
