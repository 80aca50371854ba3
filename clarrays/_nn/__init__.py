"""The functions of `clarrays.nn`."""
