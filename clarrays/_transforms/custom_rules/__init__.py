"""`custom_vjp` and `custom_jvp`: a user's own rule for a derivative, and how it passes through each transform."""
