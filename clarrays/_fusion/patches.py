"""Turns writes to parts of an array into operations that make a new one, where they cover most of it anyway.

`roll`, `pad`, `concatenate`, a stencil's update and the gradient of slices all fill an array box by box. As writes they
would each take a launch. As operations they fuse with each other, with what they read, and with what reads them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from clarrays._codegen.walk import round_up
from clarrays._fusion.nodes import Node, Patch, Version, View
from clarrays._primitives.map.op import MapPlan

_MOST_IN_A_RUN = 27  # the planes of a lattice in three dimensions
# A CPU computes a patch element by element, which beats its vectorised writes only where the launches dominate.
_LARGEST_ON_A_CPU = 1 << 14


def with_patches(nodes: Sequence[Node]) -> tuple[list[Node], dict[Version, Version]]:
    """The same work, and for each version that is no longer written in place, the one that has its last value."""
    chosen = {version for version, runs in _runs_of_writes(nodes).items() if _is_worth_patching(version, runs)}
    latest: dict[Version, Version] = {}
    has_values = {version for version in chosen if version.is_input}
    for version in chosen:
        version.is_mutable = False

    def current(x: Any) -> Any:
        return x._replace(version=latest.get(x.version, x.version)) if isinstance(x, View) else x

    rewritten = []
    for node in nodes:
        inputs, out = list(map(current, node.inputs)), node.out
        if out and out.version in chosen and node.writes_in_place:
            version, box = out.version, _box(node)
            assert box is not None
            old = [current(View(version, version.layout))] if version in has_values else []
            new = latest[version] = Version(version.device, version.layout)
            patch = Patch(box, out.layout, out.offset, bool(old))
            rewritten.append(
                replace(node, inputs=inputs + old, outs=[View(new, new.layout)], patch=patch, writes_in_place=False)
            )
        else:
            rewritten.append(replace(node, inputs=inputs))
        has_values.update(each.version for each in node.outs)
    return rewritten, latest


def _runs_of_writes(nodes: Sequence[Node]) -> dict[Version, list[list[Node]]]:
    """For each version, its writes in place, cut into runs wherever something else reads it."""
    runs: defaultdict[Version, list[list[Node]]] = defaultdict(list)
    was_read: set[Version] = set()
    for node in nodes:
        written = [out.version for out in node.outs] if node.writes_in_place else []
        was_read.update(view.version for view in node.views if view.version not in written)
        for version in written:
            if version in was_read or not runs[version]:
                runs[version].append([])
                was_read.discard(version)
            runs[version][-1].append(node)
    return runs


def _is_worth_patching(version: Version, runs: Sequence[Sequence[Node]]) -> bool:
    size = version.layout.size
    if version.device._capabilities.is_serial and size > _LARGEST_ON_A_CPU:
        return False
    if version.is_input and len(runs) < 2:  # its last value has to be copied back
        return False
    return all(
        len(run) <= _MOST_IN_A_RUN and all(map(_box, run)) and 2 * sum(node.plan.axes.size for node in run) >= size
        for run in runs
    )


def _box(node: Node) -> tuple[tuple[int, int, int], ...] | None:
    """`Patch.box`, if the node is a map that writes to one in order."""
    out = node.out
    if (
        not isinstance(node.plan, MapPlan)
        or not out
        or not out.layout.size
        or out.layout.dtype != out.version.layout.dtype
    ):
        return None
    axes = list(zip(node.plan.axes.shape, node.plan.axes.strides[-1], strict=True)) if out.layout.size > 1 else []
    if not axes or axes[-1][1] != 1:
        axes.append((1, 1))
    box, span, offset = [], round_up(out.version.layout.size, max(axes[0][1], 1)), out.offset
    for count, stride in axes:
        if stride <= 0 or span % stride or offset // stride + count > span // stride:
            return None
        box.append((span // stride, offset // stride, count))
        span, offset = stride, offset % stride
    return tuple(box)
