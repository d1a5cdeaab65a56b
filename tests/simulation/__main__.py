"""Runs seeds, and counts what came up. Usage: python -m tests.simulation FIRST [COUNT]"""

import sys
from collections import Counter

from tests.simulation.checkers import Violation
from tests.simulation.world import World

first, seeds = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1
seen, failures = Counter(), 0
for seed in range(first, first + seeds):
    world = World(seed)
    try:
        seen += world.run().checkers.seen
    except Violation as violation:
        failures += 1
        print(f"seed {seed}, Byzantine {world.byzantine}, {sorted(world.adversary.tactics)}: {violation}", flush=True)
print(f"{seeds} seeds, {failures} violations;", ", ".join(f"{name} {count}" for name, count in sorted(seen.items())))
sys.exit(bool(failures))
