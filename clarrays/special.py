"""The gamma and beta functions, `erf`, `softmax` and related ones, modelled on `scipy.special`.

Unlike SciPy's, they take only real arguments, and `gammaln(-inf)` is +inf.
"""

from clarrays._core.namespaces import missing_names
from clarrays._core.namespaces import publish as _publish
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
from clarrays._special.probability import entr, erf, erfc, expit, logit, ndtr, xlogy
from clarrays._special.softmax import log_softmax, logsumexp, softmax

lbeta = betaln
lgamma = gammaln
psi = digamma

__all__ = [
    "beta",
    "betaln",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "expit",
    "gamma",
    "gammaln",
    "gammasgn",
    "lbeta",
    "lgamma",
    "log_softmax",
    "loggamma",
    "logit",
    "logsumexp",
    "multigammaln",
    "ndtr",
    "polygamma",
    "psi",
    "rgamma",
    "softmax",
    "trigamma",
    "xlogy",
]
__getattr__ = missing_names(__name__, "scipy.special")


_publish(__name__, follows="scipy.special")
