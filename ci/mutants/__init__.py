"""Mutation testing of the kernels on the emulator. docs/mutants.md describes it."""
