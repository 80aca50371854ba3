"""`python -m clarrays`: checking and tuning a device."""
