"""Check the CUDA path on a GPU, offline and within ten minutes, and write one file of results.

`__main__`, `runner`, `job` and `wheels` import only the standard library, since they run before the other
packages are known to be there.
"""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
