"""Report a score: attacks, baselines, figures and committee diversity, all from the same judgments."""
