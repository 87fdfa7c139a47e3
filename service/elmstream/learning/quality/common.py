"""What the metrics of classification and regression share."""

import math
from collections.abc import Callable

from elmstream.state import Array

Metrics = dict[str, float | None]
# From a value for each row to its weighted mean in each of several blocks.
Means = Callable[[Array], list[float | None]]

RECENT_ROWS = 1_000


def ratio(part: float, whole: float) -> float | None:
    """part / whole, or None where that is undefined."""
    value = float(part) / float(whole) if whole > 0 else math.inf
    return value if math.isfinite(value) else None
