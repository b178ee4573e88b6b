"""Usage: alike.py FILE FILE. Fails unless two safetensors files have the same float32 tensors, to rounding."""

import math
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parent.parent / "conformance"))
from check import read_tensors  # noqa: E402

TOLERANCE = 1e-3  # of a tensor's length

first, second = (read_tensors(Path(name)) for name in sys.argv[1:])
if not first or first.keys() != second.keys():
    sys.exit(f"the names differ: {sorted(first)} and {sorted(second)}")
for name, tensor in first.items():
    error, length = math.dist(tensor.values, second[name].values), math.hypot(*tensor.values)
    if not error <= TOLERANCE * length:
        sys.exit(f"{name} is {error:.3g} off, with a length of {length:.3g}")
