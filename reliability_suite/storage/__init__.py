"""The store on disk: append-only logs, and listing and pruning them."""
