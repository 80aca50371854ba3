"""One module a primitive, with its launch plan and its gradient, and the code generator that they share."""
