"""The front ends that turn an image into tokens."""
