"""The functions of the main namespace, one module for each topic."""
