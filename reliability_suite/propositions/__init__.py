"""Yes/no propositions about images, built from annotations."""
