"""The pictures. Each `plot_*` returns a matplotlib Figure, and each `explore_*` an interactive widget."""

from explainer.pictures.explorers.joins import explore_balance, explore_join, explore_plan, explore_prefix_sum
from explainer.pictures.explorers.kernels import explore_kernel, explore_trace
from explainer.pictures.explorers.structs import explore_layout
from explainer.pictures.figures.banks import plot_banks
from explainer.pictures.figures.blocks import plot_balance, plot_blocks
from explainer.pictures.figures.byte_map import plot_layout
from explainer.pictures.figures.charts import plot_growth, plot_traffic
from explainer.pictures.figures.output import plot_block_output, plot_hits
from explainer.pictures.figures.prefix import plot_prefix_sum, plot_scan
from explainer.pictures.figures.relations import plot_relations
from explainer.pictures.figures.traces import plot_sectors, plot_trace

__all__ = [
    "explore_balance",
    "explore_join",
    "explore_kernel",
    "explore_layout",
    "explore_plan",
    "explore_prefix_sum",
    "explore_trace",
    "plot_balance",
    "plot_banks",
    "plot_block_output",
    "plot_blocks",
    "plot_growth",
    "plot_hits",
    "plot_layout",
    "plot_prefix_sum",
    "plot_relations",
    "plot_scan",
    "plot_sectors",
    "plot_trace",
    "plot_traffic",
]
