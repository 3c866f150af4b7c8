"""One colour for one thing, in every picture.

The relations take Okabe and Ito's colours and the blocks Paul Tol's muted ones. Both sets stay apart for
readers with colour blindness.
"""

from matplotlib.colors import to_rgb

INK = "#22252A"
MUTED = "#666C75"
LINE = "#B9BEC6"
FAINT = "#ECEEF1"
PAPER = "#FFFFFF"
ALERT = "#D55E00"

RELATIONS = {"xy": "#0072B2", "yz": "#E69F00", "xz": "#009E73"}
BLOCKS = ("#332288", "#CC6677", "#88CCEE", "#882255", "#999933", "#AA4499")


def block_colour(block: int) -> str:
    """Return a block's colour. Neighbours always differ."""
    return BLOCKS[block % len(BLOCKS)]


def tint(colour: str, strength: float = 0.3) -> tuple[float, float, float]:
    """Return a colour mixed with the paper."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def ink_on(colour: str | tuple[float, float, float]) -> str:
    """Return the colour of text that reads best on `colour`."""
    red, green, blue = to_rgb(colour)
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 0.58 else PAPER
