"""`custom_vjp`: a user's own gradient rule, and how it passes through each transform."""
