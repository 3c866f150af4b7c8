"""Figures, the explorers that move them, and the measures that they show. `explainer.viz` is the front door."""
