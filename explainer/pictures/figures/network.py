"""Draws the join's input as a graph, with keys as nodes and pairs as edges, beside the other diagrams."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import networkx
import numpy as np

from explainer.data.columns import Column
from explainer.pictures.drawing import lettering
from explainer.pictures.drawing.marks import INERT, Box, Live, Point, Sheet
from explainer.pictures.drawing.palette import INK, LINE, MUTED, PAPER
from explainer.pictures.figures.naming import KeyNames
from explainer.plan import WorkPlan

Edge = tuple[int, int]

MAX_NODES, MAX_EDGES = 120, 600
MAX_NAMED_NODES, MAX_UNTANGLED_NODES = 40, 14
# Labels hide the edges behind them. If the names would cover more of the area than this, abbreviations are used.
MAX_NAME_COVER = 0.16
NODE_SPACING = 46  # The pixels that each node needs, if a single edge is to be pointed at.


def whole_graph(plan: WorkPlan, interactive_width: float | None = None) -> list[Edge]:
    """Return a plan's edges, or none if there are too many to read, or to point at in an area of that width."""
    relations = plan.xy, plan.yz, plan.xz
    if max(map(len, relations)) > MAX_EDGES:
        return []
    edges = {(min(pair), max(pair)) for relation in relations for pair in relation}
    nodes = {key for edge in edges for key in edge}
    max_nodes = (interactive_width / NODE_SPACING) ** 2 if interactive_width else MAX_NODES
    return sorted(edges) if len(edges) <= MAX_EDGES and len(nodes) <= max_nodes else []


class Network:
    """A graph, or part of one, laid out in an area. Draw its edges first, then any highlights, then its nodes."""

    def __init__(self, area: Box, edges: Iterable[Edge], is_whole: bool = True) -> None:
        self._area = area
        self.edges = tuple(sorted({(min(edge), max(edge)) for edge in edges}))
        positions = _spring_layout(self.edges) if is_whole else _hub_layout(self.edges)  # From -1 to 1.
        x, y = area.at(0.5, 0.5)
        x_scale, y_scale = area.width / 2 - 16, area.height / 2 - 13
        self._points = {key: (x + x_scale * u, y - y_scale * v) for key, (u, v) in positions.items()}

    def points(self, *keys: int) -> list[Point]:
        """Return the positions of some nodes."""
        return [self._points[key] for key in keys]

    def draw_edges(self, sheet: Sheet, lives: Mapping[Edge, Live] | None = None) -> None:
        """Draw every edge."""
        stroke = 1.3 if len(self.edges) < 60 else 0.8
        for edge in self.edges:
            sheet.line(self.points(*edge), LINE, stroke, lives[edge] if lives else INERT)

    def draw_nodes(self, sheet: Sheet, names: KeyNames) -> None:
        """Draw each node as a dot, which grows to hold its abbreviation and then its name if there is room."""
        area = self._area
        boxes = {key: Box(x - 3, y - 3, 6, 6) for key, (x, y) in self._points.items()}
        size, height = (12, 22) if len(boxes) <= MAX_UNTANGLED_NODES else (9.5, 15)
        labels = []
        if len(boxes) <= MAX_NAMED_NODES:
            labels = [(key, names.abbreviation(key, sheet.is_still)) for key in boxes]
            covered = sum(_label_width(names.full(key), size, height) for key in boxes) * height
            if len(boxes) <= MAX_UNTANGLED_NODES or covered <= MAX_NAME_COVER * area.width * area.height:
                labels += [(key, names.full(key)) for key in boxes]
        texts: dict[int, str] = {}
        for key, text in labels:
            if text == texts.get(key) or (sheet.is_still and not lettering.can_draw(text)):
                continue
            x, y = self._points[key]
            width = _label_width(text, size, height)
            left = min(max(x - width / 2, area.x), area.x + area.width - width - 1)
            box = Box(left, y - height / 2, width, height)
            is_clear = not any(_overlap(box, boxes[other]) for other in boxes if other != key)
            if is_clear and width < 0.45 * area.width:
                boxes[key], texts[key] = box, text
        for key, box in boxes.items():
            name = names.full(key)
            sheet.shape("pill", box, PAPER if key in texts else MUTED)
            if key in texts:
                sheet.outline(box, MUTED, 1, "pill")
                sheet.text(box.at(0.5, 0.5), texts[key], INK, size=size)
                if texts[key] != name:
                    sheet.legend[texts[key]] = name
            sheet.shape("pill", box, INK, 0, Live(f"node{key}", name or " ", f"node{key} key{key}"))


def _label_width(text: str, size: float, height: float) -> float:
    """Return the width of a node that holds this text. A short text gets a circle."""
    return max(height, lettering.width(text, size) + (8 if len(text) > 2 else 2))


def _overlap(a: Box, b: Box) -> bool:
    """Return whether two nodes overlap. Their corners are round, so their boxes may share a few pixels."""
    return -a.width + 1 < a.x - b.x < b.width - 1 and -a.height + 3 < a.y - b.y < b.height - 3


def _circle_layout(keys: Sequence[int], radius: float = 1, start_angle: float = 0) -> dict[int, Point]:
    angles = np.linspace(0, 2 * np.pi, len(keys), endpoint=False) + start_angle
    points = [(radius * np.sin(angle), radius * np.cos(angle)) for angle in angles]
    return dict(zip(keys, points, strict=True))


def _hub_layout(edges: tuple[Edge, ...]) -> dict[int, Point]:
    """Neighbouring items share their x and y, so those go in the middle, with the candidates around them."""
    degrees = Counter(key for edge in edges for key in edge)
    hubs = [key for key, degree in degrees.most_common(4) if degree > 3 and len(degrees) > 6]
    hub_radius = 0.36 if len(hubs) > 1 else 0
    return _circle_layout(sorted(degrees.keys() - hubs)) | _circle_layout(hubs, hub_radius, start_angle=1)


@lru_cache(maxsize=16)
def _spring_layout(edges: tuple[Edge, ...]) -> dict[int, Point]:
    """Start from NetworkX's layout, and push nodes apart until none covers another. It is deterministic."""
    keys, ends = np.unique(np.array(edges, np.int64), return_inverse=True)
    ends = ends.reshape(-1, 2)
    graph = networkx.empty_graph(len(keys))
    graph.add_edges_from(ends.tolist())
    if len(keys) < 4 or not networkx.is_connected(graph):
        return _circle_layout(keys.tolist())
    points = np.array(list(networkx.kamada_kawai_layout(graph).values()))
    spacing = min(0.5, 1.25 / np.sqrt(len(keys)))
    for _ in range(150):
        points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-3) * 2 - 1
        apart = points[:, None] - points[None]
        distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-6)[..., None]
        points += 0.3 * (apart / distance * np.maximum(spacing - distance, 0)).sum(axis=1)
        if len(keys) <= MAX_UNTANGLED_NODES:
            points += _push_off_edges(points, ends, 0.4 * spacing)
    return dict(zip(keys.tolist(), np.clip(points, -1, 1).round(2).tolist(), strict=True))


def _push_off_edges(points: Column, edges: Column, spacing: float) -> Column:
    """Return a move for each node, away from the edges that pass so close that they seem to end at it."""
    starts = points[edges[:, 0]]
    along = points[edges[:, 1]] - starts
    offsets = points[:, None] - starts
    # For each node and edge: how far along the edge its nearest point is, and the vector from there to the node.
    fraction = (offsets * along).sum(axis=2) / np.maximum((along**2).sum(axis=1), 1e-9)
    apart = offsets - fraction[..., None] * along
    distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-6)
    force = np.where((fraction > 0.05) & (fraction < 0.95), np.maximum(spacing - distance, 0) / distance, 0)
    pushes: Column = 0.25 * apart * force[..., None]
    moves = pushes.sum(axis=1)
    np.subtract.at(moves, edges, pushes.sum(axis=0)[:, None] / 2)  # The edge's ends move the other way.
    return np.asarray(moves)
