"""One file per model family, holding only what sets it apart."""
