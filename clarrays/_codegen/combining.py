"""How a reduction combines its terms, in a team's kernel, along a row, and in one work-item's loop."""

from __future__ import annotations

from clarrays._codegen import ir
from clarrays._codegen.code import Code
from clarrays._codegen.expression import Function


def accumulation(combine: Function, total: ir.Target, term: ir.Term) -> ir.Statement:
    return ir.Assign(total, ir.Call(combine, (total, term)))


def keep_winner(code: Code, beats: Function, best: tuple[ir.Target, ir.Target], term: tuple[ir.Term, ir.Term]) -> None:
    """Each pair is a value and its position. The positions must grow, so that the first of equal values stays."""
    # With all four read beforehand, a loop of these has no branch, and can be vectorised.
    pairs = [(code.constant(x.type, x), code.constant(x.type, y)) for x, y in zip(best, term, strict=True)]
    wins = code.constant(beats.result, ir.Call(beats, pairs[0][::-1]))
    for target, (old, new) in zip(best, pairs, strict=True):
        code.add(ir.Assign(target, ir.select(wins, new, old)))


def in_pairs(combine: Function, terms: ir.Array, count: int) -> ir.Block:
    """Leaves the total of `count` terms in the first. It needs the loops of `codegen/walk.mako`."""
    if count == 1:
        return []
    left = (count + 1) // 2
    step = accumulation(combine, ir.Load(terms, ir.LANE), ir.Load(terms, ir.LANE + left))
    return [ir.ForLanes(f"FOR_FIRST({count // 2})", [step]), *in_pairs(combine, terms, left)]


def halvings(count: int) -> list[int]:
    return [count >> level for level in range(1, count.bit_length())]
