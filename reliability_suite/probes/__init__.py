"""One probe per dimension: which requests to make, and what to observe in their traces."""
