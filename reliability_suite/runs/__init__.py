"""From settings to evidence: planning the requests, decoding them once, and storing their traces."""
