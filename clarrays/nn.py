"""The operations of neural networks that need kernels of their own: convolution, pooling and attention."""

from clarrays._core.namespaces import publish as _publish
from clarrays._nn.attention import attention
from clarrays._nn.convolution import conv, conv_transpose
from clarrays._nn.pooling import avg_pool, max_pool

__all__ = ["attention", "avg_pool", "conv", "conv_transpose", "max_pool"]

_publish(__name__)
