"""The join's keys as nodes and its pairs as edges."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import networkx
import numpy as np

from explainer.data.columns import Column
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, Box, Live, Point, Sheet
from explainer.pictures.drawing.palette import INK, LINE, MUTED, PAPER
from explainer.pictures.figures.naming import Names
from explainer.plan import WorkPlan

Edge = tuple[int, int]

MAX_NODES, MAX_EDGES = 120, 600
MAX_NAMED_NODES, MAX_UNTANGLED_NODES = 40, 14


def whole_graph(plan: WorkPlan, most_nodes: float = MAX_NODES) -> list[Edge]:
    """Return the edges of a plan's three relations, or none if they are too many to read."""
    relations = plan.xy, plan.yz, plan.xz
    if max(map(len, relations)) > MAX_EDGES:
        return []
    edges = {(min(pair), max(pair)) for relation in relations for pair in relation}
    nodes = {key for edge in edges for key in edge}
    return sorted(edges) if len(edges) <= MAX_EDGES and len(nodes) <= most_nodes else []


def room_to_point(side: float) -> float:
    """Return how many nodes fit in a square, if the hand is to pick out one edge."""
    return (side / 46) ** 2


class Network:
    """A graph, or a part of a large one, laid out in an area. Draw its edges, then what is lit, then its nodes."""

    def __init__(self, area: Box, edges: Iterable[Edge], is_whole: bool = True) -> None:
        self._area, self.edges = area, tuple(sorted({(min(edge), max(edge)) for edge in edges}))
        places = (_spread if is_whole else _around_hubs)(self.edges)
        across, down = area.width / 2 - 16, area.height / 2 - 13
        x, y = area.at(0.5, 0.5)
        self._points = {key: (x + across * u, y - down * v) for key, (u, v) in places.items()}

    def points(self, *keys: int) -> list[Point]:
        """Return where some nodes are."""
        return [self._points[key] for key in keys]

    def draw_edges(self, sheet: Sheet, lives: Mapping[Edge, Live] | None = None) -> None:
        """Draw every edge."""
        for edge in self.edges:
            sheet.line(
                self.points(*edge),
                LINE,
                1.3 if len(self.edges) < 60 else 0.8,
                lives[edge] if lives else INERT,
            )

    def draw_nodes(self, sheet: Sheet, names: Names) -> None:
        """Draw every node: a dot, grown to hold its tag and then its whole name wherever that covers no other."""
        boxes = {key: Box(x - 3, y - 3, 6, 6) for key, (x, y) in self._points.items()}
        size, height = (12, 22) if len(boxes) <= MAX_UNTANGLED_NODES else (9.5, 15)
        texts: dict[int, str] = {}
        for is_whole in (False, True) if len(boxes) <= MAX_NAMED_NODES else ():
            for key, (x, y) in self._points.items():
                text = names.whole(key) if is_whole else names.tag(key, sheet.is_still)
                if text == texts.get(key) or (sheet.is_still and not lettering.can_draw(text)):
                    continue
                width = max(height, lettering.width(text, size) + (8 if len(text) > 2 else 2))
                left = min(max(x - width / 2, self._area.x), self._area.x + self._area.width - width - 1)
                box = Box(left, y - height / 2, width, height)
                others = (other for each, other in boxes.items() if each != key)
                if width < 0.45 * self._area.width and not any(_overlap(box, other) for other in others):
                    boxes[key], texts[key] = box, text
        for key, box in boxes.items():
            sheet.shape("pill", box, PAPER if key in texts else MUTED)
            if key in texts:
                sheet.outline(box, MUTED, 1, "pill")
                sheet.text(box.at(0.5, 0.5), texts[key], INK, size=size)
                if texts[key] != names.whole(key):
                    sheet.legend[texts[key]] = names.whole(key)
            sheet.shape(
                "pill", box, INK, 0, Live(f"node{key}", names.whole(key) or " ", f"node{key} key{key}")
            )


def _overlap(a: Box, b: Box) -> bool:
    """Corners are round, so boxes may share a little."""
    return -a.width + 1 < a.x - b.x < b.width - 1 and -a.height + 3 < a.y - b.y < b.height - 3


def _circle(keys: Sequence[int], radius: float = 1, turn: float = 0) -> dict[int, Point]:
    angles = np.linspace(0, 2 * np.pi, len(keys), endpoint=False) + turn
    return {
        key: (radius * np.sin(angle), radius * np.cos(angle)) for key, angle in zip(keys, angles, strict=True)
    }


def _around_hubs(edges: tuple[Edge, ...]) -> dict[int, Point]:
    """Neighbouring items share their x and y, so those go in the middle and the candidates around them."""
    degrees = Counter(key for edge in edges for key in edge)
    hubs = [key for key, degree in degrees.most_common(4) if degree > 3 and len(degrees) > 6]
    return _circle(sorted(degrees.keys() - hubs)) | _circle(hubs, 0.36 * (len(hubs) > 1), 1)


@lru_cache(maxsize=16)
def _spread(edges: tuple[Edge, ...]) -> dict[int, Point]:
    """Return the same places for the same graph, with no two nodes on top of each other."""
    keys, ends = np.unique(np.array(edges, np.int64), return_inverse=True)
    graph, ends = networkx.empty_graph(len(keys)), ends.reshape(-1, 2)
    graph.add_edges_from(ends.tolist())
    if len(keys) < 4 or not networkx.is_connected(graph):
        return _circle(keys.tolist())
    points = np.array(list(networkx.kamada_kawai_layout(graph).values()))
    room = min(0.5, 1.25 / np.sqrt(len(keys)))
    for _ in range(150):
        points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-3) * 2 - 1
        apart = points[:, None] - points[None]
        distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-6)[..., None]
        points += 0.3 * (apart / distance * np.maximum(room - distance, 0)).sum(axis=1)
        if len(keys) <= MAX_UNTANGLED_NODES:
            points += _off_the_edges(points, ends, 0.4 * room)
    return dict(zip(keys.tolist(), np.clip(points, -1, 1).round(2).tolist(), strict=True))


def _off_the_edges(points: Column, edges: Column, room: float) -> Column:
    """Return a push for each node, away from the edges that pass so close that they seem to end there."""
    starts, along = points[edges[:, 0]], points[edges[:, 1]] - points[edges[:, 0]]
    offsets = points[:, None] - starts
    share = (offsets * along).sum(axis=2) / np.maximum((along**2).sum(axis=1), 1e-9)
    apart = offsets - share[..., None] * along
    distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-6)
    strength = np.where((share > 0.05) & (share < 0.95), np.maximum(room - distance, 0) / distance, 0)
    pushes: Column = 0.25 * apart * strength[..., None]
    moves = pushes.sum(axis=1)
    np.subtract.at(moves, edges, pushes.sum(axis=0)[:, None] / 2)
    return np.asarray(moves)
