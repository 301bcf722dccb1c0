"""Names for the kinds of value that cross modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray["np.floating[Any]"]  # quoted for JetPack 6's numpy 1.21
Integers: TypeAlias = NDArray["np.integer[Any]"]
Mask: TypeAlias = NDArray[np.bool_]
Arrays: TypeAlias = dict[str, NDArray[Any]]
Json: TypeAlias = dict[str, Any]

Picture: TypeAlias = NDArray[Any]
"""[height, width, 3] of uint8 in blue, green, red order, as OpenCV gives it."""

Pixels: TypeAlias = NDArray[np.uint8]
"""[..., size, size, 3] in red, green, blue order: what the backbone and the graph take."""
