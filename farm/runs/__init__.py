"""Report a run: writing, reading, explaining and auditing its folder."""
