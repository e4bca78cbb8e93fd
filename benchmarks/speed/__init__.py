"""Our speed, as ratios to a baseline that does the same work in the same run."""
