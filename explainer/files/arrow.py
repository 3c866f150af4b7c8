"""Into Arrow and out of it by its buffers. `pa.array` and `to_numpy` import pandas, which doubles a short command."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from explainer.data.columns import Column


def strings(texts: Sequence[str]) -> Any:
    """Return an Arrow array of text."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def numbers(column: Any) -> Column:
    """Return an Arrow column of numbers, none missing, as a new NumPy array."""
    chunks = getattr(column, "chunks", [column])
    return np.concatenate(
        [np.from_dlpack(chunk) for chunk in chunks if len(chunk)] or [np.empty(0, np.int64)]
    )


def flags(column: Any) -> Column:
    """Return the same of an Arrow column of booleans."""
    return numbers(column.cast(pa.uint8())).astype(bool)
