"""Generators of tables and series whose true structure is known."""

from sklearn_rational.datasets._series import make_cocktail_party, make_on_off_sources
from sklearn_rational.datasets._tables import make_categorical_mixture

__all__ = ["make_categorical_mixture", "make_cocktail_party", "make_on_off_sources"]
