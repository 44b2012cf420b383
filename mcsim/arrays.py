"""The array type of annotations. Docstrings give the axes."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
