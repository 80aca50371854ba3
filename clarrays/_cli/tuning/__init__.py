"""`python -m clarrays tune`: finds the fastest tilings on one device."""
