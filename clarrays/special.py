"""The gamma, beta, error and Bessel functions, `softmax` and related ones, modelled on `scipy.special`.

Unlike SciPy's, they take only real arguments, and `gammaln(-inf)` is +inf.
"""

from typing import TYPE_CHECKING

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
from clarrays._special.bessel import i0, i0e, i1, i1e, j0, j1
from clarrays._special.cylinder import iv, ive, jv, k0, k0e, k1, k1e, kn, kv, kve, y0, y1, yn, yv
from clarrays._special.gamma import (
    beta,
    betaln,
    digamma,
    gamma,
    gammaln,
    gammasgn,
    loggamma,
    multigammaln,
    polygamma,
    rgamma,
    trigamma,
)
from clarrays._special.incomplete import betainc, gammainc, gammaincc
from clarrays._special.normal import erfcx, log_ndtr, ndtr, ndtri
from clarrays._special.probability import entr, erf, erfc, erfcinv, erfinv, expit, logit, xlog1py, xlogy
from clarrays._special.softmax import log_softmax, logsumexp, softmax

jn = jv
lbeta = betaln
lgamma = gammaln
psi = digamma

__all__ = [
    "beta",
    "betainc",
    "betaln",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "expit",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "gammasgn",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "iv",
    "ive",
    "j0",
    "j1",
    "jn",
    "jv",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "kn",
    "kv",
    "kve",
    "lbeta",
    "lgamma",
    "log_ndtr",
    "log_softmax",
    "loggamma",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "rgamma",
    "softmax",
    "trigamma",
    "xlog1py",
    "xlogy",
    "y0",
    "y1",
    "yn",
    "yv",
]
if not TYPE_CHECKING:
    __getattr__ = missing_names(__name__, "scipy.special")


_publish(__name__, follows="scipy.special")
