"""Scripts that write parts of the source and the docs."""
