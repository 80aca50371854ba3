"""The functions of `clarrays.special`."""
