"""Type aliases of the public API."""

import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: A NumPy array.
Array: TypeAlias = NDArray[Any]

#: An array of any library that follows the Array API standard, such as NumPy or CuPy.
AnyArray: TypeAlias = Any

#: The module of such a library.
ArrayLibrary: TypeAlias = Any

#: A number for a number, and an array for an array.
ScalarOrArray: TypeAlias = Any

#: One number, or a sequence of them.
Numbers: TypeAlias = Any

#: A keyword argument that is passed on, and whose type the docstring gives.
Keyword: TypeAlias = Any

PathLike: TypeAlias = str | os.PathLike[str]

#: What `numpy.random.default_rng` takes; None draws fresh entropy.
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"

#: Called with the work done so far and the total, which is None when it is not known.
Progress: TypeAlias = Callable[[int, int | None], None]
