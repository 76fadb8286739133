"""Turn the stored state of a table estimator of format 1 into today's."""

from typing import Any

from sklearn_rational.categorization.families.layout import SIZE


def posterior_from_format_1(posterior: dict[str, Any]) -> dict[str, Any]:
    """Rows had no weights and did not fade, so the sizes of the clusters count them."""
    return posterior | {"n_rows": int(posterior["partitions"]["stats"][0, SIZE].sum())}
