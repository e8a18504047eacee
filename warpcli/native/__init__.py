"""The compiled kernels, and the choice of instruction set."""
