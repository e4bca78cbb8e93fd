"""From what training wrote, or holds in memory, to settings and tensors."""
