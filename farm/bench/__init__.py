"""`astral bench`: the farm beside its peers, as ratios from one run with the cache cold."""
