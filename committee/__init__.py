"""The Astral protocol, with no I/O, clock, randomness or model (the paper's Invariant 1)."""
