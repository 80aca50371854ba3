"""The main namespace, in modules named after the chapters of NumPy's reference."""
