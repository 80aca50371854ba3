"""What `tools/derive_coefficients.py` derives: one module for each file that it writes."""
