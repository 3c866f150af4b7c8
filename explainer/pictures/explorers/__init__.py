"""Interactive pictures: Jupyter controls above a diagram that can be pointed at, clicked and dragged."""
