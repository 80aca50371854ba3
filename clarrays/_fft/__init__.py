"""The implementation of `clarrays.fft`."""
