"""The join's keys as nodes and its pairs as edges."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from explainer.data.columns import Column, Keys
from explainer.pictures.drawing.palette import INK, LINE, MUTED, PAPER
from explainer.pictures.figures.canvas import FONT, SMALLEST_FONT, diagram, write
from explainer.pictures.figures.naming import TAG_LENGTH, Names
from explainer.plan import WorkPlan

MAX_NODES = 120
MAX_EDGES = 600
MAX_NAMED_NODES = 40
MAX_UNTANGLED_NODES = 14
# More than this only darken the same patch.
MAX_LIT_TRIANGLES = 100


@dataclass(frozen=True)
class Network:
    """A drawn graph: its sorted keys, and where each is."""

    ax: Axes
    keys: Keys
    points: Column
    between_nodes: Path
    """Whatever is lit later is clipped to this, so that it seems to pass beneath the nodes."""

    def light(self, triangles: Keys, colour: str) -> None:
        """Fill in some triangles."""
        corners = self.points[np.searchsorted(self.keys, _some_of(triangles))]
        _fill(self.ax, corners, colour).set_clip_path(self.between_nodes, self.ax.transData)

    def light_edges(self, start: int, ends: Keys, colour: str, width: float) -> None:
        """Colour the edges from one node."""
        origin, *others = self.points[np.searchsorted(self.keys, [start, *ends])]
        lines = LineCollection(
            [np.array([origin, other]) for other in others], colors=colour, linewidths=width
        )
        self.ax.add_collection(lines, autolim=False).set_clip_path(self.between_nodes, self.ax.transData)


def draw_network(ax: Axes, plan: WorkPlan, names: Names) -> Network | None:
    """Draw the graph of a plan's three relations, unless it is too large to read."""
    relations = plan.xy, plan.yz, plan.xz
    diagram(ax, (-1.15, 1.15), (-1.15, 1.15))
    if not 0 < max(map(len, relations)) <= MAX_EDGES:
        return None
    edges = np.unique(np.sort(np.concatenate([np.asarray(relation) for relation in relations])), axis=0)
    keys, ends = np.unique(edges, return_inverse=True)
    if len(keys) > MAX_NODES or len(edges) > MAX_EDGES:
        return None
    ends = ends.reshape(-1, 2)
    points = _positions(len(keys), tuple(map(tuple, ends.tolist())))
    ax.add_collection(
        LineCollection(list(points[ends]), colors=LINE, linewidths=1.0 if len(keys) < 20 else 0.6)
    )
    is_named = len(keys) <= MAX_NAMED_NODES and max(map(len, names.tags(keys))) <= TAG_LENGTH
    radius, size = (0.1, FONT) if len(keys) <= 14 else (0.08, SMALLEST_FONT)
    nodes = [Path.circle(point, radius if is_named else 0.02) for point in points]
    face = PAPER if is_named else MUTED
    ax.add_patch(
        PathPatch(Path.make_compound_path(*nodes), facecolor=face, edgecolor=MUTED, linewidth=0.8, zorder=3)
    )
    for point, key in zip(points, keys, strict=True) if is_named else ():
        write(ax, point[0], point[1], names.show(key), size, va="center_baseline")
    clockwise = Path([(-2, -2), (-2, 2), (2, 2), (2, -2), (-2, -2)], closed=True)
    return Network(ax, keys, points, Path.make_compound_path(clockwise, *nodes))


def draw_triangles_alone(ax: Axes, triangles: Keys, colour: str) -> None:
    """Draw some triangles of a large graph, with only their own nodes, on a circle."""
    keys, corners = np.unique(_some_of(triangles), return_inverse=True)
    points = _circle(len(keys))
    _fill(ax, points[corners.reshape(-1, 3)], colour)
    ax.plot(*points.T, "o", markersize=2.5, color=INK, scalex=False, scaley=False)


def _some_of(triangles: Keys) -> Keys:
    return triangles[:: max(1, -(-len(triangles) // MAX_LIT_TRIANGLES))]


def _fill(ax: Axes, corners: Column, colour: str) -> PolyCollection:
    few = len(corners) <= 24
    face: Any = (colour, 0.22 if few else 0.05)
    shapes = PolyCollection(
        list(corners), facecolors=[face], edgecolors=colour, linewidths=1.5 if few else 0.4, zorder=2
    )
    ax.add_collection(shapes, autolim=False)
    return shapes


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


def _circle(count: int) -> Column:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.sin(angles), np.cos(angles)])


@lru_cache(maxsize=16)
def _positions(count: int, edges: tuple[tuple[int, ...], ...]) -> Column:
    """Return the same places for the same graph, with no two nodes on top of each other."""
    graph = networkx.empty_graph(count)
    graph.add_edges_from(edges)
    if count < 4 or not networkx.is_connected(graph):
        return _circle(count)
    points = np.array(list(networkx.kamada_kawai_layout(graph).values()))
    room = min(0.5, 1.25 / np.sqrt(count))
    for _ in range(150):
        points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-3) * 2 - 1
        apart = points[:, None] - points[None]
        distance = np.maximum(np.hypot(apart[..., 0], apart[..., 1]), 1e-6)[..., None]
        points += 0.3 * (apart / distance * np.maximum(room - distance, 0)).sum(axis=1)
        if count <= MAX_UNTANGLED_NODES:
            points += _off_the_edges(points, np.array(edges), 0.4 * room)
    return np.asarray(np.clip(points, -1, 1).round(2))
