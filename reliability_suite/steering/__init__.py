"""Pre-commitment gradient steering (PGS), and the controls that it must beat."""
