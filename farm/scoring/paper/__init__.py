"""What the paper measures beside the committee itself: baselines, ablations, the bound, its cohorts and its tables."""
