"""The operations that share one kernel, and how many that can hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clarrays._codegen import walk
from clarrays._fusion.access import Access, are_compatible
from clarrays._fusion.formula import Formula, Read, Table
from clarrays._fusion.nodes import scalar_key
from clarrays._runtime.argument_limit import PROMISED_BYTES, WRAPPERS_BYTES
from clarrays._runtime.device import Device

# A larger kernel saves little more memory traffic, runs short of registers, and takes long to compile.
MOST_OPERATIONS, _MOST_ARRAYS, _MOST_REDUCED_ARRAYS, _MOST_TABLES = 96, 16, 8, 16
_MOST_AROUND_AN_ANCHOR = 24  # operations, whose code is repeated for several elements


class Member(NamedTuple):
    formula: Formula
    operands: list[Any]
    opens_scope: bool = False  # it is a patch, or a reduction that is computed by a loop

    @property
    def spans_row(self) -> bool:
        """Whether it is a reduction that the kernel's teams share."""
        return self.formula.kind == "reduction" and not self.opens_scope


class _Needs(NamedTuple):
    """What a kernel takes as arguments."""

    loads: frozenset[Read | Table] = frozenset()  # that no member computes
    positions: frozenset[Access] = frozenset()  # at which scopes are opened
    scalars: frozenset[Any] = frozenset()
    cuts: frozenset[int] = frozenset()
    is_wide: bool = False


@dataclass(eq=False)
class Group:
    """It grows backwards, from the operation that it runs in place of, towards the inputs."""

    time: int
    device: Device
    size: int
    room: int = 1  # a multiple of the usual limits on operations, and on the arrays of a reduction
    moved: int = 0  # members that make a product's vector, which do not count towards the limit around an anchor
    row: int = 0  # the length of the rows that its reductions span
    # It is one reduction by the general kernel, which has no inner reduction other than loops.
    is_plain_reduction: bool = False
    # If it is an anchor's kernel, with the other members computed around the anchor: how they read that.
    anchor: Read | None = None
    members: dict[Read, Member] = field(default_factory=dict)  # by the elements wanted, the last operation first
    stored: list[Read] = field(default_factory=list)
    needs: _Needs = field(default_factory=_Needs)

    @property
    def has_loops(self) -> bool:
        return any(member.opens_scope and member.formula.row for member in self.members.values())

    def written(self, read: Read, formula: Formula | None = None) -> Access:
        """Where the kernel's elements of a stored member go."""
        own = (formula or self.members[read].formula).written
        return own.after(read.access) or own

    def repeats(self, read: Read) -> float:
        """How often the kernel would compute each of these elements."""
        if isinstance(read.scope, Read):
            return self.repeats(read.scope) * self.members[read.scope].formula.terms / read.access.distinct
        return 1 if read.scope else self.size / read.access.distinct

    def admit(self, wanted: Read, member: Member, *, store: bool, row: int = 0) -> bool:
        """Compute these elements here, if that fits. With `row`, that makes this a kernel of such rows."""
        needs, is_anchor = self._needs_with(wanted, member, store), member.formula.kind == "anchor"
        if self.members and not self._can_hold(needs, len(self.stored) + store, row or self.row, is_anchor):
            return False
        self.needs, self.row, self.members[wanted] = needs, row or self.row, member
        if store:
            self.stored.append(wanted)
        if is_anchor:
            self.anchor = wanted
        return True

    def _needs_with(self, wanted: Read, member: Member, store: bool) -> _Needs:
        needs, formula = self.needs, member.formula
        loads = [x for x in member.operands if isinstance(x, Read | Table)]
        typed = zip(member.operands, formula.expression.inputs, strict=False)
        positions = [wanted.access] if member.opens_scope and wanted.scope is None else []
        walked = [*positions, *(x.access for x in loads if isinstance(x, Read) and x.scope is None)]
        walked += [self.written(wanted, formula)] if store else []
        versions = [formula.out.version, *(x.version for x in loads if x.version)]
        return _Needs(
            (needs.loads if formula.out.version.is_mutable else needs.loads - {wanted}).union(loads),
            needs.positions.union(positions),
            needs.scalars.union((scalar_key(x), value.type) for x, value in typed if value.kind == "scalar"),
            needs.cuts.union(*(access.cuts for access in walked)),
            needs.is_wide or max(self.size, *(2 * x.layout.size for x in versions)) >= walk.NARROW_LIMIT,
        )

    def _can_hold(self, needs: _Needs, stored: int, row: int, is_anchor: bool) -> bool:
        own = [x for x in needs.loads if isinstance(x, Read) and x.scope is None]
        walked = sum(bool(x.access.axes) for x in own) + len(needs.positions) + stored
        tables = len({(x.version, x.dtype) for x in needs.loads.difference(own) if x.version})
        tables += sum(not x.access.axes for x in own)
        reductions = sum(bool(member.formula.row) for member in self.members.values())
        gathers = sum(isinstance(x, Table) for member in self.members.values() for x in member.operands)
        # Its kernel is not written yet. This foresees `has_room`, the same on all devices, so that they fuse alike.
        indices = (walked + 3) * (len(needs.cuts) + 4) + 20
        nbytes = 24 * (walked + tables + 3) + 16 * (reductions + gathers) + indices * (8 if needs.is_wide else 4)
        nbytes += sum(max(kind.dtype.itemsize, 8) for _, kind in needs.scalars)
        return (
            len(self.members) < self.room * MOST_OPERATIONS
            and (len(self.members) - self.moved < _MOST_AROUND_AN_ANCHOR or not (is_anchor or self.anchor))
            and walked <= (self.room * _MOST_REDUCED_ARRAYS + len(needs.positions) if row else _MOST_ARRAYS)
            and tables <= _MOST_TABLES
            and nbytes <= PROMISED_BYTES - WRAPPERS_BYTES
            and are_compatible({*needs.cuts, row or 1})
            and self.row in (0, row)
            and (self.is_plain_reduction or min(needs.cuts, default=row) >= row)  # a row is a single axis
        )
