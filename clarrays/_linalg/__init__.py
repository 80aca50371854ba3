"""The implementation of `clarrays.linalg`."""
