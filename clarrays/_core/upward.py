"""The one import that points up.

`CLArray`'s methods and the gradient rules are written with the public functions. They take the package
from here, and may only use it inside functions, since it is still loading when they are imported.
"""

import clarrays as ca

__all__ = ["ca"]
