"""The colours, so that one thing has the same colour in every picture.

Relations use Okabe and Ito's palette, and blocks use Paul Tol's muted one. Both suit colour-blind readers.
A lighter shade is made with opacity (`strength`), so that it works on a light or a dark background.
"""

INK, MUTED, LINE, FAINT, PAPER = "#22252A", "#666C75", "#B9BEC6", "#ECEEF1", "#FFFFFF"
ALERT, BLACK = "#D55E00", "#000000"
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RELATIONS = {"xy": BLUE, "yz": ORANGE, "xz": GREEN}
BLOCKS = ("#332288", "#CC6677", "#88CCEE", "#882255", "#999933", "#AA4499")

# What each colour becomes in a dark theme, where the darkest ones would be invisible.
ON_DARK = {INK: "#E8EAED", MUTED: "#A5ABB5", LINE: "#5A606A", FAINT: "#2A2D32", PAPER: "#111111"}
ON_DARK |= {BLACK: BLACK, ALERT: "#FF8438", BLUE: "#4AA8E0", ORANGE: ORANGE, GREEN: "#2BBF97"}
ON_DARK |= zip(BLOCKS, ("#9C8CF0", "#E0889A", "#88CCEE", "#CF6FA3", "#B5B54D", "#D485E0"), strict=True)


def block_colour(block: int) -> str:
    """Return a block's colour, which always differs from its neighbours' colours."""
    return BLOCKS[block % len(BLOCKS)]


def ink_on(colour: str, strength: float) -> str:
    """Return the text colour that is easiest to read on a fill, in either theme."""
    if strength < 0.7 or colour in (FAINT, PAPER, LINE):
        return INK
    return BLACK if colour in (ORANGE, BLOCKS[2], BLOCKS[4]) else PAPER
