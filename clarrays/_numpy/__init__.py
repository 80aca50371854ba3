"""The functions of the main namespace, in a folder for each of NumPy's chapters."""
