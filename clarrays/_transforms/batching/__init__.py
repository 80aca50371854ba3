"""`vmap`, which runs the code for one example on many at once."""
