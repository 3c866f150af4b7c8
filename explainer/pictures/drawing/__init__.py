"""The drawing model, and its matplotlib and SVG renderers. Nothing here is specific to one picture."""
