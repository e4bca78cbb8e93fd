"""What a run's options mean, for pytest's help and for the command's."""

# Each option's placeholder, and its line.
RUN_OPTIONS = {
    "--model": ("PATH_OR_HUB_ID", "The checkpoint, or package.module:factory (default: the demo)."),
    "--base": ("PATH_OR_HUB_ID", "The model that supplies what a fine-tune's folder lacks."),
    "--steering": ("FILE", "Steer the checkpoint with a file from `reliability-suite steer`."),
    "--suite-config": ("FILE", "The settings (default: the nearest reliability.toml or pyproject.toml)."),
    "--data": ("DIR", "The folder of datasets, with coco/, pope/ and so on in it."),
    "--out": ("DIR", "Where to write the results (default: a new folder under reports/)."),
    "--baseline": ("RUN", "An earlier run's folder or results file. A regression from it fails its gate."),
    "--profile": ("NAME", "The size of the samples: smoke, ci or release (default: release)."),
    "--limit": ("N", "About N items per probe, in place of all."),
    "--step": ("N", "The training step (default: from trainer_state.json or the folder's name)."),
    "--store": ("DIR", "Where traces are kept between runs (default: reports/.traces)."),
    "--device": ("DEVICE", "cpu, cuda or cuda:N (default: the GPU when there is one)."),
    "--dtype": ("DTYPE", "float32, bfloat16 or float16 (default: bfloat16 on a GPU, else float32)."),
}
REQUIRE_COMPLETE = "Make a deselected or skipped gate, or a reduced sample, an error."
