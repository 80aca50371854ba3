"""Functions of functions: gradients."""
