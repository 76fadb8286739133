"""How an experiment is described: its stimuli, its blocks of trials and its human results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from sklearn_rational._report import Report
from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.containers import as_cells
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._session import Session
from sklearn_rational.experiments._stimuli import Features, is_spelled, spelled_out

MEASURES = ("error", "probability", "rating")


@dataclass(frozen=True)
class Block:
    """A block of trials.

    Parameters
    ----------
    stimuli : sequence of int
        The stimuli shown, by their position in the design. List one twice to show it twice.
    runs : int, default=1
        How many times the list is gone through. Each run is shuffled on its own.
    shuffle : bool, default=True
        Whether each learner gets an order of its own.
    feedback : bool or sequence of bool, default=True
        Whether the answer is given after the response, for all of ``stimuli`` or for each. Without
        feedback the learner still learns what it was shown.
    learn : bool, default=True
        False makes a test: the learner responds and remembers nothing.
    ask : str, int or sequence of them, default=None
        The name or position of a discrete feature that is hidden and asked for, while the label is
        shown; for all of ``stimuli`` or for each. None asks for the label.

    Examples
    --------
    >>> from sklearn_rational.experiments import Block
    >>> blocks = [Block([0, 1, 2, 3], runs=2)] * 5 + [Block([4, 5], learn=False)]
    """

    stimuli: Sequence[int]
    _: KW_ONLY
    runs: int = 1
    shuffle: bool = True
    feedback: bool | Sequence[bool] = True
    learn: bool = True
    ask: str | int | Sequence[str | int | None] | None = None


class Procedure(NamedTuple):
    """A design's trials before shuffling; each array has shape (n_trials,)."""

    stimuli: IntArray
    asked: IntArray
    feedback: BoolArray
    learn: BoolArray
    earliest: IntArray  # the first trial that this one may trade places with
    block: IntArray


class Human(NamedTuple):
    """Human results, and for each the model's trials and response to set beside it."""

    measure: str
    observed: np.ndarray
    cells: BoolArray  # (n_results, n_blocks, n_stimuli)
    labels: IntArray  # (n_results,) codes; unused for errors


class Design:
    """A category-learning experiment.

    Parameters
    ----------
    stimuli : array-like or data frame of shape (n_stimuli, n_features), or list of str
        The features of each stimulus, read as by the estimators. A string such as ``"1010"``
        stands for one discrete feature a character.
    labels : sequence of length n_stimuli, default=None
        The category of each stimulus, with None for a transfer item. List a stimulus more than
        once to give it different labels on different trials.
    blocks : int or sequence of Block, default=1
        The trials. A number means that many shuffled blocks of the labelled stimuli and then, if
        there are transfer items, a test of all the stimuli.
    categories : "auto" or list of array-like, default="auto"
        The values of each discrete feature, if the stimuli do not show them all.
    numeric_features : "auto" or array-like, default="auto"
        The continuous features, as for the estimators.
    human : dict of columns or data frame, default=None
        Human results. The columns ``block`` (from 1) and ``stimulus`` (from 0) say which trials a
        row is the mean of; leave one out to average over it. The result is in ``error``, or in
        ``probability`` or ``rating`` beside the ``label`` that it is for.
    name, citation : str, default=""
        What the experiment is called, and where it is published.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from sklearn_rational.experiments import Design
    >>> Design(["000", "011", "101", "110", "111"], ["A", "A", "B", "B", None], 8, name="Mine")
    <Design 'Mine': 5 stimuli, 9 blocks, 37 trials>
    """

    def __init__(
        self,
        stimuli: Any,
        labels: Any = None,
        blocks: int | Sequence[Block] = 1,
        *,
        categories: Any = "auto",
        numeric_features: Any = "auto",
        human: Any = None,
        name: str = "",
        citation: str = "",
    ) -> None:
        self.name, self.citation = name, citation
        self._spelled = is_spelled(stimuli)
        self.stimuli = spelled_out(stimuli) if self._spelled else stimuli
        labels = None if labels is None else list(labels)
        self._features, self._rows = Features.of(self.stimuli, labels, categories, numeric_features)
        self.labels = labels or [None] * len(self._rows.codes)
        self.classes = self._features.values(LABEL)
        # The columns in which a table of trials may describe its stimuli.
        self._feature_columns = self._features.names if hasattr(stimuli, "columns") else []
        if self._spelled:
            self._feature_columns = [str(getattr(stimuli, "name", None) or "features")]
        self.blocks, self.human = blocks, human

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks in order. Assign to it for another procedure with the same stimuli."""
        return self._blocks

    @blocks.setter
    def blocks(self, blocks: Any) -> None:
        listed = list(blocks) if isinstance(blocks, Iterable) else self._usual_blocks(blocks)
        procedure = _lay_out(listed, self._features, len(self.labels))
        stimuli, asked, feedback, learn, *_ = procedure
        self._session = Session.of(self._features, self._rows, stimuli, asked, feedback, learn)
        self._procedure, self._blocks = procedure, tuple(listed)

    @property
    def human(self) -> Report | None:
        """The human results. Assign to it to use your own."""
        return self._human

    @human.setter
    def human(self, human: Any) -> None:
        self._human = None if human is None else as_report(human, "human")

    def __repr__(self) -> str:
        sizes = f"{len(self.labels)} stimuli, {len(self.blocks)} blocks"
        return f"<Design {self.name!r}: {sizes}, {self._session.n_trials} trials>"

    @property
    def _label_codes(self) -> IntArray:
        return self._rows.codes[:, LABEL]

    def _usual_blocks(self, n_blocks: Any) -> list[Block]:
        check_scalar(n_blocks, "blocks", Integral, min_val=1)
        everything = list(range(len(self.labels)))
        training = np.flatnonzero(self._label_codes != MISSING).tolist() or everything
        test = [Block(everything, shuffle=False, learn=False)]
        return [Block(training)] * n_blocks + (test if training != everything else [])

    def _read_human(self) -> Human:
        human = self.human or Report()
        measure = next((name for name in MEASURES if name in human), None)
        if measure is None or (measure != "error" and "label" not in human):
            raise ValueError(
                f"{self!r} has no human results to compare: `human` needs the column 'error', or "
                "'label' with 'probability' or 'rating'."
            )
        observed = human[measure].astype(float)
        if not np.isfinite(observed).all():
            raise ValueError(f"human[{measure!r}] must be finite; leave out the rows that are not.")
        if measure != "rating" and not ((observed >= 0) & (observed <= 1)).all():
            raise ValueError(f"human[{measure!r}] must be between 0 and 1.")
        shown = np.zeros((len(self.blocks), len(self.labels)), bool)
        procedure = self._procedure
        scored = (
            self._session.answers != MISSING if measure == "error" else procedure.asked == LABEL
        )
        shown[procedure.block[scored], procedure.stimuli[scored]] = True
        cells = np.tile(shown, (len(observed), 1, 1))
        if "block" in human:
            cells &= (human["block"][:, None] == 1 + np.arange(len(self.blocks)))[:, :, None]
        if "stimulus" in human:
            cells &= (human["stimulus"][:, None] == np.arange(len(self.labels)))[:, None, :]
        if not (found := cells.any(axis=(1, 2))).all():
            raise ValueError(
                f"Row {found.argmin()} of `human` matches no trial that has its {measure}. Blocks "
                "count from 1, and stimuli from 0."
            )
        labels = np.zeros(len(observed), int)
        if measure != "error":
            labels = self._features.codes(human["label"], LABEL, "human['label']")
            if (labels == MISSING).any():
                raise ValueError("human['label'] must name a label in every row.")
        return Human(measure, observed, cells, labels)


def as_report(table: Any, name: str) -> Report:
    """The columns of a dict or data frame; a single value stands for a whole column."""
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        raise ValueError(f"{name} must be a dict of columns or a data frame; got {type(table)}.")
    names = list(getattr(table, "columns", table))
    columns = [np.atleast_1d(as_cells(table[n])) for n in names]
    if len({len(column) for column in columns} - {1}) > 1:
        raise ValueError(f"The columns of {name} must be equally long.")
    return Report(zip(names, map(np.array, np.broadcast_arrays(*columns)), strict=True))


def check_positions(stimuli: Any, n_stimuli: int, name: str) -> IntArray:
    positions = np.asarray(stimuli)
    if positions.ndim != 1 or not positions.size or not np.isin(positions, range(n_stimuli)).all():
        raise ValueError(f"{name} must list positions of stimuli, from 0 to {n_stimuli - 1}.")
    return positions.astype(np.int32)


def _lay_out(blocks: list[Block], features: Features, n_stimuli: int) -> Procedure:
    if not blocks or not all(isinstance(block, Block) for block in blocks):
        raise ValueError("blocks must be a number, or a list of at least one Block.")
    runs, n_trials = [], 0
    for b, block in enumerate(blocks):
        stimuli = check_positions(block.stimuli, n_stimuli, f"Block {b + 1}")
        n = len(stimuli)
        for name, value in {"feedback": block.feedback, "ask": block.ask}.items():
            if np.array(value, object).shape not in ((), (n,)):
                raise ValueError(f"{name} of block {b + 1} must be one value, or one a stimulus.")
        asks = np.full(n, np.array(block.ask, object))
        asked = features.asked_columns(asks, f"ask of block {b + 1}")
        learn = np.full(n, block.learn, bool)
        feedback = np.full(n, block.feedback, bool) & learn
        for _ in range(check_scalar(block.runs, "runs", Integral, min_val=1)):
            earliest = n_trials + (np.zeros(n, int) if block.shuffle else np.arange(n))
            runs.append((stimuli, asked, feedback, learn, earliest, np.full(n, b)))
            n_trials += n
    return Procedure(*map(np.concatenate, zip(*runs, strict=True)))
