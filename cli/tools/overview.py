"""Which of a drawing's nodes are near a layer, and which share one box. Nodes come in the order of evaluation."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from relay.cli.tools.labels import find_layer_path, format_node_title, value_name
from relay.ir.nodes import Expr, Var

Feeds: TypeAlias = Mapping[Expr, Sequence[Expr]]
"""Each node that is drawn, with those from which it has an edge."""

_MOST_BOXES, _DEEPEST = 10, 8


class Group(NamedTuple):
    title: list[str]
    nodes: list[Expr]


def find_neighbourhood(feeds: Feeds, centre: Collection[Expr], steps: int) -> Feeds:
    """The nodes that are at most so many edges before or after `centre`."""
    before, after = set(centre), set(centre)
    for _ in range(steps):
        before.update([source for node in before for source in feeds.get(node, ())])
        after.update([node for node, sources in feeds.items() if not after.isdisjoint(sources)])
    near = before | after
    return {node: [each for each in sources if each in near] for node, sources in feeds.items() if node in near}


def cut_name(node: Expr, depth: int) -> str:
    """The first parts of its layer's name. They end with `/`, or in a name that has none, with `.`."""
    name = find_layer_path(node.span) if node.children else ""
    mark = "/" if "/" in name else "."
    return mark.join(name.split(mark)[: depth + name.startswith(mark)])


def group_by_name(feeds: Feeds, depth: int) -> list[Group]:
    """In the order of their last nodes. A node with no layer stays alone."""
    groups = defaultdict[str | Expr, list[Expr]](list)
    for node in reversed([node for node in feeds if not isinstance(node, Var)]):
        groups[cut_name(node, depth) or node].append(node)
    return [
        Group([key if isinstance(key, str) else value_name(key) or format_node_title(key)], nodes[::-1])
        for key, nodes in reversed(groups.items())
    ]


def group_to_fit(feeds: Feeds) -> list[Group]:
    """Few enough for a screen. Names are followed until no group has a third of the nodes, and then neighbours join."""
    for depth in range(1, _DEEPEST + 1):
        groups = group_by_name(feeds, depth)
        if all(3 * len(group.nodes) <= len(feeds) for group in groups):
            break
    room = 1.0
    while len(joined := _join_groups(groups, room)) > _MOST_BOXES:
        room *= 1.1
    return joined


def _join_groups(groups: Sequence[Group], room: float) -> list[Group]:
    joined: list[Group] = []
    for title, nodes in groups:
        if joined and len(joined[-1].nodes) + len(nodes) <= room:
            joined[-1].title[1:] = [f"to {title[0]}"]
            joined[-1].nodes.extend(nodes)
        else:
            joined.append(Group([*title], [*nodes]))
    return joined


def group_inputs(feeds: Feeds, groups: Sequence[Group]) -> list[Group]:
    """Variables that go to the same groups share a box, as those of a cache do."""
    numbers = {node: number for number, group in enumerate(groups) for node in group.nodes}
    users, alike = defaultdict[Expr, set[int]](set), defaultdict[frozenset[int], list[Expr]](list)
    for node, number in numbers.items():
        for source in feeds[node]:
            users[source].add(number)
    for node in (node for node in feeds if isinstance(node, Var)):
        alike[frozenset(users[node])].append(node)
    return [
        Group([format_node_title(each[0]), f"and {len(each) - 1} more"], each) for each in alike.values() if each[1:]
    ]
