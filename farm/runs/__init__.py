"""Run folders: writing, reading and auditing them."""
