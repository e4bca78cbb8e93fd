"""The release gate for diffusion vision-language models."""
