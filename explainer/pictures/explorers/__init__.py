"""The interactive pictures, in ipywidgets. `explainer.viz` is their front door."""
