"""How an experiment is described: its stimuli, its blocks of trials and its human results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_scalar

from sklearn_rational._report import Report
from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.cells import as_array
from sklearn_rational.categorization.tables.containers import as_cells
from sklearn_rational.categorization.tables.declaring import declare_features
from sklearn_rational.categorization.tables.encoder import LABEL, Encoder
from sklearn_rational.categorization.tables.labels import learn_labels
from sklearn_rational.categorization.tables.reading import read_table
from sklearn_rational.experiments._learners import Schedule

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
        Whether the label is given after the response, for all of ``stimuli`` or for each. Without
        feedback the learner still learns the features.
    learn : bool, default=True
        False makes a test: the learner responds and remembers nothing.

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
        self.stimuli = _spelled_out(stimuli)
        table = read_table(self.stimuli)
        names = [str(n) for n in getattr(stimuli, "columns", range(table.shape[1]))]
        features = declare_features(table, names, categories, numeric_features, one_hot=False)
        encoder, self._rows = Encoder.declared(names, features).learn(table, 0)
        self.labels = [None] * table.shape[0] if labels is None else list(labels)
        if len(self.labels) != table.shape[0]:
            raise ValueError(f"labels has {len(self.labels)} entries for {table.shape[0]} stimuli.")
        label, self._rows.codes[:, LABEL] = learn_labels(encoder.label, self.labels, table.shape[0])
        self._encoder = replace(encoder, label=label)
        self.classes = as_array(list(label.codes))
        self.blocks, self.human = blocks, human

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks in order. Assign to it for another procedure with the same stimuli."""
        return self._blocks

    @blocks.setter
    def blocks(self, blocks: Any) -> None:
        listed = list(blocks) if isinstance(blocks, Iterable) else self._usual_blocks(blocks)
        self._schedule, self._block_of_trial = _lay_out(listed, len(self.labels))
        self._blocks = tuple(listed)

    @property
    def human(self) -> Report | None:
        """The human results. Assign to it to use your own."""
        return self._human

    @human.setter
    def human(self, human: Any) -> None:
        self._human = None if human is None else as_report(human, "human")

    def __repr__(self) -> str:
        sizes = f"{len(self.labels)} stimuli, {len(self.blocks)} blocks"
        return f"<Design {self.name!r}: {sizes}, {len(self._block_of_trial)} trials>"

    @property
    def _label_codes(self) -> IntArray:
        return self._rows.codes[:, LABEL]

    def _usual_blocks(self, n_blocks: Any) -> list[Block]:
        check_scalar(n_blocks, "blocks", Integral, min_val=1)
        everything = list(range(len(self.labels)))
        training = np.flatnonzero(self._label_codes != MISSING).tolist() or everything
        test = [Block(everything, shuffle=False, learn=False)]
        return [Block(training)] * n_blocks + (test if training != everything else [])

    def _codes_of(self, labels: Any, column: str) -> IntArray:
        """The code of each of ``labels``, some of which may be missing."""
        label, codes = learn_labels(self._encoder.label, labels, len(labels))
        if unknown := list(label.codes)[len(self.classes) :]:
            raise ValueError(
                f"{column} holds {unknown}, but the labels are {self.classes.tolist()}."
            )
        return codes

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
        shown[self._block_of_trial, self._schedule.stimuli] = True
        if measure == "error":
            shown &= self._label_codes != MISSING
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
            labels = self._codes_of(human["label"], "human['label']")
            if (labels == MISSING).any():
                raise ValueError("human['label'] must name a label in every row.")
        return Human(measure, observed, cells, labels)


def _spelled_out(stimuli: Any) -> Any:
    """Strings as rows of characters, with digits as numbers."""
    flat = not hasattr(stimuli, "columns") and getattr(stimuli, "ndim", 1) == 1 and len(stimuli)
    if not flat or not all(isinstance(stimulus, str) for stimulus in stimuli):
        return stimuli
    if len({len(stimulus) for stimulus in stimuli}) > 1:
        raise ValueError("stimuli that are strings must all have the same length.")
    cells = np.array([list(stimulus) for stimulus in stimuli])
    return cells.astype(int) if np.char.isdecimal(cells).all() else cells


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


def _lay_out(blocks: list[Block], n_stimuli: int) -> tuple[Schedule, IntArray]:
    """The trials before shuffling, and the block of each."""
    if not blocks or not all(isinstance(block, Block) for block in blocks):
        raise ValueError("blocks must be a number, or a list of at least one Block.")
    runs, n_trials = [], 0
    for b, block in enumerate(blocks):
        stimuli = check_positions(block.stimuli, n_stimuli, f"Block {b + 1}")
        n = len(stimuli)
        if np.shape(block.feedback) not in ((), (n,)):
            raise ValueError(f"feedback of block {b + 1} must be one flag, or one a stimulus.")
        for _ in range(check_scalar(block.runs, "runs", Integral, min_val=1)):
            earliest = n_trials + (np.zeros(n, int) if block.shuffle else np.arange(n))
            flags = np.full(n, block.feedback, bool), np.full(n, block.learn, bool)
            runs.append((stimuli, flags[0] & flags[1], flags[1], earliest, np.full(n, b)))
            n_trials += n
    *schedule, block_of_trial = map(np.concatenate, zip(*runs, strict=True))
    return Schedule(*schedule), block_of_trial
