"""What `astral bench` and `astral doctor --run` measure, with the cache cold."""
