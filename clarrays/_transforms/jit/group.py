"""The operations that share one kernel, and how many that can hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from clarrays._codegen.walk import NARROW_LIMIT
from clarrays._runtime.device import Device
from clarrays._transforms.jit.access import Access, are_compatible
from clarrays._transforms.jit.formula import Formula, Read
from clarrays._transforms.jit.graph import Version, scalar_key

# A larger kernel saves little more memory traffic, runs short of registers, and takes long to compile.
_MOST_OPERATIONS, _MOST_ARRAYS, _MOST_REDUCED_ARRAYS = 96, 16, 8
_MOST_ARGUMENT_BYTES = 1024  # all that OpenCL promises


@dataclass(eq=False)
class Group:
    """It grows backwards, from the operation that it runs in place of, towards the inputs."""

    time: int
    device: Device
    size: int
    row: int = 0  # the length of the rows that its reductions span
    # It is one reduction by the general kernel, which has no other result and no inner reduction.
    is_plain_reduction: bool = False
    # By the version and the elements of it that are wanted, the last operation first: the formula and its operands.
    members: dict[tuple[Version, Access], tuple[Formula, list[Any]]] = field(default_factory=dict)
    stored: list[tuple[Formula, Access]] = field(default_factory=list)
    reads: frozenset[Read] = frozenset()
    _scalars: frozenset[Any] = frozenset()
    _cuts: frozenset[int] = frozenset()
    _is_wide: bool = False

    def admit(self, formula: Formula, access: Access, operands: list[Any], *, store: bool, row: int = 0) -> bool:
        """Compute `formula` at `access` here, if it fits. With `row`, that makes this a kernel of such rows."""
        version = formula.out.version
        new_reads = [x for x in operands if isinstance(x, Read)]
        own = set() if version.is_mutable else {Read(version, access, formula.out.layout.dtype)}
        reads = (self.reads - own).union(new_reads)
        typed = zip(operands, formula.expression.inputs, strict=True)
        scalars = self._scalars.union((scalar_key(x), value.type) for x, value in typed if value.kind == "scalar")
        written = [formula.written.after(access) or formula.written] if store else []
        cuts = self._cuts.union(*(each.cuts for each in [*written, *(read.access for read in new_reads)]))
        versions = [version, *(read.version for read in new_reads if read.version)]
        is_wide = self._is_wide or max(self.size, *(2 * each.layout.size for each in versions)) >= NARROW_LIMIT
        row = row or self.row
        if self.members:
            arrays, rank = len(reads) + len(self.stored) + store, len(cuts) + 2
            indices = (arrays + 3) * (rank + 2) + 20
            nbytes = (
                16 * arrays + sum(max(kind.dtype.itemsize, 8) for _, kind in scalars) + indices * (8 if is_wide else 4)
            )
            if (
                len(self.members) >= _MOST_OPERATIONS
                or arrays > (_MOST_REDUCED_ARRAYS if row else _MOST_ARRAYS)
                or nbytes + 16 * sum(bool(member.row) for member, _ in self.members.values())
                > _MOST_ARGUMENT_BYTES - 64
                or not are_compatible({*cuts, row or 1})
                or (self.row not in (0, row))
                or (not self.is_plain_reduction and min(cuts, default=row) < row)  # a row is a single axis
            ):
                return False
        self.reads, self._scalars, self._cuts, self._is_wide, self.row = reads, scalars, cuts, is_wide, row
        self.members[version, access] = formula, operands
        if store:
            self.stored.append((formula, access))
        return True
