"""From the kernels of a graph to a list of launches that is cheap to run again."""
