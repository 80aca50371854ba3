"""Learns what a function touches outside its arguments, to tell whether one run of its Python can stand for many.

`observer` hooks into Python while the function runs. `bytecode` works out what each instruction reads or writes, and
tells `outside`, which keeps a `Place` for each. `jit` turns those into the `Guards` that every later call checks, and
`bodies` refuses a loop's body that changes them, or that `clocks` finds to use the time. Only what `kinds` and
`bytecode` list is trusted.
"""
