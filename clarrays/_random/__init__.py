"""The implementation of `clarrays.random`."""
