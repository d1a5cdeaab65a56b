"""Runs seeds, and counts what came up. Usage: python -m tests.simulation members|coordinator FIRST [COUNT]"""

import sys
from collections import Counter

from tests.simulation.checkers import Violation
from tests.simulation.coordinator import Plot
from tests.simulation.world import World

run = {"members": lambda seed: World(seed).run().checkers, "coordinator": lambda seed: Plot(seed).run()}[sys.argv[1]]
first, seeds = int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 1
seen, failures = Counter(), 0
for seed in range(first, first + seeds):
    try:
        seen += run(seed).seen
    except Violation as violation:
        failures += 1
        print(f"seed {seed}: {violation}", flush=True)
print(f"{seeds} seeds, {failures} violations;", ", ".join(f"{name} {count}" for name, count in sorted(seen.items())))
sys.exit(bool(failures))
