"""Which atomic update of `kernels/codegen/atomics.mako` a device offers."""

from clarrays._core.dtypes import DType
from clarrays._runtime.device import Device

_BUILT_INS = {
    ("add", 4): "atomic_add",
    ("add", 8): "atom_add",
    ("maximum", 4): "atomic_max",
    ("minimum", 4): "atomic_min",
}


def can_be_atomic(device: Device, dtype: DType, ordered: bool) -> bool:
    """The element must be a whole word, and only integers combine exactly in any order."""
    has_word = dtype.itemsize == 4 or (dtype.itemsize == 8 and device.has_atomics64)
    return has_word and (dtype.kind in "iu" or (dtype.kind == "f" and not ordered))


def atomic_methods(device: Device, operation: str, dtype: DType) -> list[str]:
    """The fastest first. The last is portable."""
    if dtype.kind in "iu":
        return [_BUILT_INS.get((operation, dtype.itemsize), "swap")]
    return ["nvidia", "swap"] if operation == "add" and device._nvidia >= 60 else ["swap"]
