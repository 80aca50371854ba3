"""Estimates of a kernel's work, which choose its placement and bound its launches. The unit is about one addition."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from clarrays._codegen.walk import ceil_div
from clarrays._loop_kernels.nest import Conditional, Node, Repeat, Sweep
from clarrays._loop_kernels.passes import Access, Pass
from clarrays._loop_kernels.placement import MOST_CHUNKS, MOST_UNROLLED_TERMS, TURNS_OF_A_WHILE, Home, Mode, Placement
from clarrays._runtime.device import Device

_BARRIER, _TEAMS_TOTAL, _NEAR_LOAD, _GLOBAL_LOAD, _LOOKUP, _CARRYING = 30, 120, 2, 5, 30, 30
_LONGEST_INLINED = 25
_ITEMS_AT_ONCE, _CPU_SPEEDUP_BY_VECTORS = 256, 8  # on one compute unit


def _summed(block: Sequence[Node], of_sweep: Callable[[Sweep], float], of_turn: Callable[[Node], float]) -> float:
    total = 0.0
    for node in block:
        if isinstance(node, Sweep):
            total += of_sweep(node)
        else:
            total += _turns(node) * (of_turn(node) + sum(_summed(x, of_sweep, of_turn) for x in node.blocks))
    return total


def _turns(node: Node) -> float:
    if isinstance(node, Repeat):
        return node.length
    return min(node.most_turns, TURNS_OF_A_WHILE) if isinstance(node, Conditional) else 1


def work(placement: Placement, block: Sequence[Node]) -> float:
    """Of one work-item, for one lane."""
    return _summed(block, lambda sweep: _work(placement, placement.passes[sweep]), lambda _: 2)


def _work(placement: Placement, each: Pass) -> float:
    team, mode, form = placement.style.team, placement.modes[each.sweep], each.sweep.form

    def of_access(x: Access) -> float:
        home, is_looked_up = placement.homes[x.storage], bool(x.core) and form.indexes
        if home is Home.REGISTERS:
            is_constant = mode is Mode.UNROLLED and each.terms <= MOST_UNROLLED_TERMS and not is_looked_up
            return 0 if is_constant else 2 * (placement.lanes.size_in_lane(x.storage) - 1)
        if home is not Home.GLOBAL:
            return _NEAR_LOAD * (home is Home.NEAR)
        if is_looked_up or x.storage in placement.lanes.of_storages:
            return _GLOBAL_LOAD if each.sweep.is_row or (mode is Mode.UNROLLED and not is_looked_up) else _LOOKUP
        if each.terms <= MOST_UNROLLED_TERMS:
            return 0 if mode is Mode.UNROLLED and each.size * each.terms <= MOST_UNROLLED_TERMS else _GLOBAL_LOAD
        is_scattered = team > 1 and abs(x.strides[len(each.kept) - (mode is Mode.SPREAD)]) > 1
        return _GLOBAL_LOAD if placement.style.width > 1 else _LOOKUP * (3 if is_scattered else 1)

    cost = form.cost + sum(map(of_access, each.accesses))
    if mode is Mode.TOGETHER:
        return each.size * (ceil_div(each.terms, team) * cost + _TEAMS_TOTAL)
    if mode is Mode.UNROLLED:
        return each.size * each.terms * cost
    if placement.style.has_stack:
        return each.size * each.terms * cost / _CPU_SPEEDUP_BY_VECTORS * 2
    waits = team > 1 and any(placement.homes[x.storage] is not Home.OWNED for x in each.results)
    return ceil_div(each.size, team) * each.terms * cost + _BARRIER * waits


def length_of_code(placement: Placement) -> int:
    """Roughly in statements, which is what a compiler's time goes by."""
    total, team = 0, placement.style.team
    for sweep, each in placement.passes.items():
        mode, terms = placement.modes[sweep], each.terms
        if mode is Mode.SPREAD:
            copies = 1 if team == 1 else min(ceil_div(each.size, team), MOST_CHUNKS)
        else:
            copies, terms = each.size, ceil_div(terms, team) if mode is Mode.TOGETHER else terms
        is_rolled = terms > MOST_UNROLLED_TERMS and (sweep.form.total or mode is Mode.SPREAD)
        held = (x.storage for x in each.accesses if placement.homes[x.storage] is Home.REGISTERS)
        choices = sum(map(placement.lanes.size_in_lane, held)) if sweep.form.indexes or mode is Mode.SPREAD else 0
        is_written_out = not sweep.form.indexes and any(x.core for x in each.accesses)
        statements = sweep.form.cost if is_written_out else min(sweep.form.cost, _LONGEST_INLINED)
        total += copies * (16 if is_rolled else terms) * (statements + choices)
    return total


def time_as_one_kernel(device: Device, placement: Placement) -> float:
    style, count = placement.style, placement.lanes.count
    if device._capabilities.is_serial:
        row = placement.lanes.shape[-1] if style.width > 1 else 1
        pieces = count // row * ceil_div(row, style.width)
        rounds = ceil_div(pieces, device.compute_units) * max(min(row, style.width) / _CPU_SPEEDUP_BY_VECTORS, 1)
    else:
        rounds = max(count * style.team / (device.compute_units * _ITEMS_AT_ONCE), 1)
    return work(placement, placement.nodes) * rounds


def time_step_by_step(device: Device, nodes: Sequence[Node]) -> float:
    """With a launch for each turn and for each operation that does not fuse, all of them at full speed."""
    launch = device._capabilities.choose(cpu=25_000, gpu=5_000)
    at_once = device.compute_units * device._capabilities.choose(cpu=_CPU_SPEEDUP_BY_VECTORS, gpu=_ITEMS_AT_ONCE)

    def of_sweep(sweep: Sweep) -> float:
        form = sweep.form
        is_product = bool(form.total and form.total.multiply_add)
        has_launch = bool(form.total) or (not sweep.is_row and any(len(x.shape) > len(form.shape) for x in sweep.views))
        loads = 0 if is_product else len(sweep.views)
        return math.prod(form.shape) * (form.cost + _GLOBAL_LOAD * loads) / at_once + launch * has_launch

    def of_turn(node: Node) -> float:
        carried = 0 if isinstance(node, Sweep) else max((x.layout.size for x in node.carried), default=0)
        return launch * (4 if isinstance(node, Conditional) else 1) + _CARRYING * carried / at_once

    return launch + _summed(nodes, of_sweep, of_turn)
