"""Pictures. `plot_*` returns a matplotlib Figure."""

from explainer.figures.output import plot_block_output

__all__ = ["plot_block_output"]
