"""Learns what a traced function takes from outside its arguments, so that a change there leads to a new trace.

`observer` hooks into Python while the function runs. `bytecode` works out what each instruction reads or writes,
and tells `outside`, which keeps a `Place` for each. Those become the `Guards` that every later call checks.
"""
