"""The files that `init` adds to a user's repository."""
