"""matplotlib drawings, by topic. They draw results and compute none. `explainer.viz` is their front door."""
