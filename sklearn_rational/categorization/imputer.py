"""The rational model as a transformer that fills missing cells."""

import warnings
import zlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar

from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._typing import IntArray, Seed
from sklearn_rational.categorization.readout.gaps import Gap, block_cells, find_gap
from sklearn_rational.categorization.rows import Rows
from sklearn_rational.categorization.tables.features import NUMERIC, ONE_HOT, Feature
from sklearn_rational.categorization.tables.filling import Fill, filled
from sklearn_rational.categorization.unlabelled import UnlabelledModel


class RationalImputer(OneToOneFeatureMixin, TransformerMixin, UnlabelledModel):
    """Fill the missing cells of a mixed table from the clusters of the rational model.

    ``transform`` gives each cell its best value given the rest of its row, and ``draw`` gives
    several completed tables for multiple imputation. The container, the index and the columns'
    types stay as they are, and no observed cell changes.

    Parameters
    ----------
    coupling : float or "auto", default="auto"
        The prior probability that two rows share a cluster, strictly between 0 and 1.
    beta : float, array-like of shape (n_features,) or "auto", default="auto"
        The Dirichlet prior of a discrete feature in a cluster. With numbers for both ``coupling``
        and ``beta`` this is the published model, exactly.
    inference : {"auto", "gibbs", "particle_filter", "local_map"}, default="auto"
        The published model's algorithm.
    n_particles : int or "auto", default="auto"
        The number of Gibbs chains or of particles. Fills sum over all of them.
    n_sweeps : int or "auto", default="auto"
        The number of Gibbs sweeps in ``fit``.
    categories : "auto" or list of array-like, default="auto"
        The values of each feature.
    numeric_features : "auto" or array-like, default="auto"
        The names, indices or mask of the numeric columns.
    numeric_prior : dict, default=None
        Any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0``.
    one_hot : "auto", False or list of int, default="auto"
        The width of each block of one-hot columns. A block with no 1 is missing, and gets one.
    missing_values : scalar or list, default=None
        Further markers of a gap, such as ``-999`` or ``"?"``.
    half_life : float, default=None
        The number of rows after which a row counts half. None never forgets.
    n_jobs : int, default=None
        How many chains run at once. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same result on every fit.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    coupling_ : float
        The coupling in use.
    beta_ : ndarray of shape (n_features,)
        Each discrete feature's beta, as a mean over its values.

    See Also
    --------
    RationalMixture : The same model as a clusterer, with more on each parameter.

    Examples
    --------
    >>> from sklearn_rational import RationalImputer
    >>> X = [["red", "round"], ["green", "long"]] * 20
    >>> RationalImputer(random_state=0).fit(X).transform([["red", None], [None, "long"]])
    array([['red', 'round'],
           ['green', 'long']], dtype=object)
    """

    _thorough = False  # fills of correlated columns gain next to nothing from a longer search

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """Fill each missing cell with its mean, or with its most probable value if there are few.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The table. It is not changed.

        Returns
        -------
        X_filled : same type as X, of shape (n_samples, n_features)
            A column that is not modelled, being empty or an identifier, keeps its gaps.
        """
        rows, gaps, blanks = self._find_gaps(X)
        return self._filled(X, gaps, blanks, self._predictive.best_fills(rows, gaps))

    def draw(self, X: Any, n_draws: int = 5, *, random_state: Seed = None) -> list[Any]:
        """Draw completed tables, for multiple imputation.

        Each table comes from one of the partitions, under ``"auto"`` with its own draw of the
        parameters. All the cells of a row are drawn jointly.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The table. It is not changed.
        n_draws : int, default=5
            The number of tables.
        random_state : int, RandomState instance or None, default=None
            None takes the seed of the fit, so that the same ``X`` gives the same tables.

        Returns
        -------
        tables : list of length n_draws
            Each has the type and shape of ``X``.
        """
        rows, gaps, blanks = self._find_gaps(X)
        check_scalar(n_draws, "n_draws", Integral, min_val=1)
        require_memory(n_draws * 2 * (rows.codes.nbytes + rows.numbers.nbytes), f"{n_draws=:,}")
        seed = self._seed if random_state is None else draw_seed(random_state)
        # With the seed alone, every batch of a stream would get the same random numbers.
        rng = np.random.default_rng([seed, *(zlib.crc32(part.data) for part in rows)])
        drawn = self._predictive.drawn_fills(rows, gaps, n_draws, rng)
        return [self._filled(X, gaps, blanks, fills) for fills in drawn]

    def _find_gaps(self, X: Any) -> tuple[Rows, list[Gap], list[IntArray]]:
        encoder, table = self._fitted_encoder, self._read(X, reset=False)
        rows, blanks = encoder.encode(table), table.gaps()
        gaps, left = [], []
        for feature in encoder.features:
            gap = find_gap(feature, rows, blanks)
            if feature.codes or (
                feature.kind == NUMERIC and encoder.scales.count[feature.number_slot]
            ):
                gaps.append(gap)
            elif len(gap.rows):
                left.append(feature.name)
        if left:
            message = f"Columns {left} keep their gaps: they were empty or identifiers in training."
            warnings.warn(message, stacklevel=3)
        return rows, [gap for gap in gaps if len(gap.rows) or gap.allowed is not None], blanks

    def _filled(
        self, X: Any, gaps: list[Gap], blanks: list[IntArray], chosen: list[np.ndarray]
    ) -> Any:
        fills: list[Fill] = []
        for (feature, rows, _), values in zip(gaps, chosen, strict=True):
            if feature.kind == NUMERIC:
                fills.append(
                    Fill(feature.column, rows, self._encoder.in_user_values(feature, values))
                )
            elif feature.kind == ONE_HOT:
                fills.extend(_block_fills(feature, rows, values, blanks))
            else:
                fills.append(Fill(feature.column, rows, feature.values[values]))
        result, names = filled(X, [fill for fill in fills if len(fill.rows)]), self._encoder.names
        columns = list(getattr(result, "columns", names))
        if columns != names and all(isinstance(name, str) for name in columns):
            # After a fit without names, a frame's are those of get_feature_names_out.
            return nw.from_native(result).rename(dict(zip(columns, names, strict=True))).to_native()
        return result


def _block_fills(
    feature: Feature, rows: IntArray, codes: IntArray, blanks: list[IntArray]
) -> Iterator[Fill]:
    """A 1 for each chosen value, and a 0 for every other blank cell of the block."""
    for code, column in enumerate(feature.columns):
        hot = rows[codes == code]
        cells = np.union1d(hot, blanks[column]) if len(blanks[column]) else hot
        yield Fill(column, cells, block_cells(feature, np.isin(cells, hot), code))
