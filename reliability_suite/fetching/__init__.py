"""What a run still lacks, datasets and hub models alike, and getting it."""
