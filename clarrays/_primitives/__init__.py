"""The operations that launch kernels, in one folder for each family. `kernels/` has the same folders."""
