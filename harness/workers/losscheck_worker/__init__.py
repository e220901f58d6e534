"""The Python side of a candidate. `verify` embeds this package; it needs only NumPy."""
