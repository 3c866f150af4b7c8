"""The join on CPU threads, compiled with numba. It gives the kernels' results, by methods that suit a CPU."""

from explainer.backends.cpu.blocks import run_on
from explainer.backends.cpu.hubs import HubJoin
from explainer.backends.cpu.marks import MarkJoin
from explainer.backends.cpu.nodes import count_by_node

__all__ = ["HubJoin", "MarkJoin", "count_by_node", "run_on"]
