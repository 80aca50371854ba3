"""The launches of attention and of its gradients. Their operations are in `_nn`, as some rules are array code."""
