"""The elementwise functions: one record each, holding its C and its derivatives."""
