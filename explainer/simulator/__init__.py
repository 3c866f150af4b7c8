"""Run any numba.cuda kernel in Python, one thread at a time, and check every access that it makes."""

from explainer.simulator.cost import ArrayCost, Cost
from explainer.simulator.findings import Hazard
from explainer.simulator.launch import TRACE_LIMIT, Launch, simulate
from explainer.simulator.memory import Buffer, device_array
from explainer.simulator.trace import Event, Trace

__all__ = [
    "TRACE_LIMIT",
    "ArrayCost",
    "Buffer",
    "Cost",
    "Event",
    "Hazard",
    "Launch",
    "Trace",
    "device_array",
    "simulate",
]
