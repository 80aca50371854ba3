"""Which atomic update of `kernels/codegen/atomics.mako` a device offers."""

from clarrays._core.dtypes import DType, is_integer, is_real_float
from clarrays._runtime.device import Device
from clarrays._runtime.racing import trusts

_BUILT_INS = {
    ("add", 4): "atomic_add",
    ("add", 8): "atom_add",
    ("maximum", 4): "atomic_max",
    ("minimum", 4): "atomic_min",
}
_WITH_FLOAT64_ATOMICS = "cdna", "arc-b"


def can_be_atomic(device: Device, dtype: DType, ordered: bool) -> bool:
    """The element must be a whole word, and only integers combine exactly in any order."""
    has_word = dtype.itemsize == 4 or (dtype.itemsize == 8 and device.has_atomics64)
    return has_word and (is_integer(dtype) or (is_real_float(dtype) and not ordered))


def atomic_methods(device: Device, operation: str, dtype: DType) -> list[str]:
    """The fastest first. The last is portable."""
    if is_integer(dtype):
        return [_BUILT_INS.get((operation, dtype.itemsize), "swap")]
    capabilities = device._capabilities
    if operation != "add":
        return ["swap"]
    if capabilities.float_atomics and (dtype.itemsize == 4 or capabilities.family in _WITH_FLOAT64_ATOMICS):
        own: str = capabilities.float_atomics
    else:
        own = "nvidia" if capabilities.ptx_level >= 60 else ""
    return [own, "swap"] if own and trusts(device, "atomic sums", dtype.name) else ["swap"]
