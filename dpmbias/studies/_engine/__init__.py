"""What every study runs on: splits, tuning, training, scoring, and resuming."""
