"""The eigenvalues and eigenvectors of general matrices, through Schur's form. One team does all of a matrix."""

from __future__ import annotations

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, is_complex
from clarrays._linalg.matrix_parts import (
    failure_numbers,
    identities,
    new,
    unit_scale,
)
from clarrays._numpy.ufuncs.logic import isnan
from clarrays._primitives.factor.calls import launch
from clarrays._primitives.factor.forms import single_items, whole_group
from clarrays._primitives.map.op import where
from clarrays._runtime.capabilities import GROUP_SIZE

_LARGEST_ALONE = 8  # for one work-item


def eig(a: CLArray, has_vectors: bool) -> list[CLArray]:
    """The complex eigenvalues, the `failure_numbers` of the matrices that have none, and any unscaled eigenvectors."""
    n, device = a.shape[-1], a.device
    form = single_items(device) if n <= _LARGEST_ALONE else whole_group(device, 64 if n <= 64 else GROUP_SIZE)
    scale = unit_scale(a, (1, 2))
    h, z, failed = where(isnan(scale), 0, a * scale), identities(a, n, n), new(a, dtype=INT64)
    launch("schur", "schur", form, {}, {"h": h, "z": z, "failed": failed}, {"n": n})
    h, z = (x.astype(np.result_type(a.dtype, 1j), copy=False) for x in (h, z))
    writes = {"h": h, "z": z, "eigenvalues": new(h, n)} | ({"x": new(h, n, n)} if has_vectors else {})
    options = {"was_real": not is_complex(a.dtype), "has_vectors": has_vectors}
    launch("eigenvectors", "eigenvectors", form, {}, writes, {"n": n}, 1, **options)
    failed = failure_numbers((failed != 0) | isnan(scale[:, 0, 0]))
    return [writes["eigenvalues"] * (1 / scale[:, 0]), failed, *([z @ writes["x"]] if has_vectors else [])]
