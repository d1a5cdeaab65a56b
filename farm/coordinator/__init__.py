"""Seats the members in this process and takes claims through the protocol."""
