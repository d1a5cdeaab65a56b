"""Decide: seats the members, and takes claims through the protocol into a run."""
