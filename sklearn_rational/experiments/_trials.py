"""Read a researcher's long table of trials into one session for each participant and problem."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._report import Report
from sklearn_rational._typing import BoolArray, IntArray
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.tables.cells import as_number, in_order
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.categorization.tables.table import factorize
from sklearn_rational.experiments._design import Design, as_report, check_positions
from sklearn_rational.experiments._likelihood import Choices
from sklearn_rational.experiments._session import Session, distinct
from sklearn_rational.experiments._stimuli import spelled_out

PARTICIPANT = ("participant", "participant_id", "subject", "subject_id", "subj", "ppt", "learner")
# What orders a participant's trials, from the finest on. One is used if those before it restart.
CLOCKS = ("trial", "block", "session")


class Problem(NamedTuple):
    """One participant's trials of one learning problem."""

    participant: Any
    design: Design
    choices: Choices
    rows: IntArray  # where its trials are in the table, in the order in which they were given


class Columns(Report):
    """A table whose column names are matched without regard to case or padding."""

    def find(self, *names: str) -> np.ndarray | None:
        """The first of these columns that there is, with its blank cells as None."""
        known = {str(name).strip().lower(): name for name in reversed(self)}
        for name in names:
            if (cells := self.get(name, self.get(known.get(name, "")))) is not None:
                if cells.dtype.kind in "OU":
                    values, positions, *_ = factorize(cells)
                    values = [None if isinstance(v, str) and not v.strip() else v for v in values]
                    return np.fromiter([*values, None], object)[positions]
                return cells
        return None

    def rows(self, rows: IntArray) -> "Columns":
        return Columns({name: cells[rows] for name, cells in self.items()})


def read_problems(designs: Any, trials: Any) -> list[Problem]:
    """The sessions in a table, by participant. ``designs`` is one, or a dict by ``problem``."""
    table = Columns(as_report(trials, "trials"))
    if (responses := table.find("response")) is None:
        raise ValueError(f"trials needs the column 'response'; it has {list(table)}.")
    listed = list(designs.values()) if isinstance(designs, Mapping) else [designs]
    if not listed or not all(isinstance(design, Design) for design in listed):
        raise ValueError(f"designs must be a Design or a dict of them; got {designs!r}.")
    participants, names, problems = table.find(*PARTICIPANT), table.find("problem"), []
    if isinstance(designs, Mapping) and names is None:
        raise ValueError("With a dict of designs, trials needs the column 'problem' for its keys.")
    for participant, own in _groups(participants, np.arange(len(responses)), "participant"):
        for name, rows in _groups(names, own, "problem"):
            if isinstance(designs, Mapping) and name not in designs:
                raise ValueError(
                    f"trials['problem'] holds {name!r}, but the designs are {[*designs]}."
                )
            design = designs[name] if isinstance(designs, Mapping) else designs
            whose = "" if participants is None else f" of participant {participant!r}"
            rows = rows[_order(table.rows(rows), whose)]
            problems.append(Problem(participant, design, _choices(design, table.rows(rows)), rows))
    if not problems:
        raise ValueError("trials has no rows.")
    return problems


def _groups(cells: np.ndarray | None, rows: IntArray, name: str) -> Iterator[tuple[Any, IntArray]]:
    """The rows that have each value of a column, in the order of the values."""
    if cells is None:
        yield from [(None, rows)] * bool(len(rows))
        return
    values, positions, *_ = factorize(cells[rows])
    if (positions < 0).any():
        raise ValueError(f"Row {rows[positions.argmin()]} of trials has no {name}.")
    ends = np.bincount(positions, minlength=1).cumsum()
    groups = dict(zip(values, np.split(rows[positions.argsort(kind="stable")], ends), strict=False))
    yield from ((value, groups[value]) for value in in_order(values))


def _numbers(cells: np.ndarray) -> np.ndarray:
    """Cells as the numbers that they are or spell, and NaN where they do not."""
    values, positions, *_ = factorize(cells)
    return np.array([*map(as_number, values), None], float)[positions]


def _order(table: Columns, whose: str) -> IntArray:
    """The order in which the trials were given. Without a column 'trial' it is that of the rows."""
    keys: list[np.ndarray] = []
    for name in CLOCKS:
        if (cells := table.find(name)) is None:
            if not keys:
                return np.arange(len(next(iter(table.values()))))
            continue
        keys.append(_numbers(cells))
        if np.isnan(keys[-1]).any():
            reason = "" if name == CLOCKS[0] else "The trial numbers repeat, so "
            found = cells[np.isnan(keys[-1])][:1].tolist()[0]
            raise ValueError(
                f"{reason}trials[{name!r}] must be a number in every row; got {found!r}."
            )
        order = np.lexsort(keys)
        steps = np.diff(np.array(keys)[:, order])
        if steps.any(axis=0).all():
            if (skips := (steps[0] > 1) & ~steps[1:].any(axis=0)).any():
                last = keys[0][order[skips.argmax()]]
                warnings.warn(
                    f"The trials{whose} skip numbers after trial {last:g}. The model learns only "
                    "from the rows that it is given, so keep a trial without a response as a row "
                    "whose response is empty.",
                    stacklevel=5,
                )
            return order
    repeated = keys[0][order[steps.any(axis=0).argmin()]]
    raise ValueError(
        f"Trial {repeated:g}{whose} occurs more than once. Tell the rows apart with a column "
        f"'participant', 'problem', {CLOCKS[2]!r} or {CLOCKS[1]!r}."
    )


def _described(design: Design, columns: list[np.ndarray | None]) -> Rows | None:
    """The stimuli whose features are in these columns, unless a column is absent."""
    present = [cells for cells in columns if cells is not None]
    if not present or len(present) < len(columns):
        return None
    if design._spelled:
        values, positions, *_ = factorize(present[0])
        width = len(design._features.names)
        # A CSV reader takes "000101" for the number 101.
        strings = [v if isinstance(v, str) else f"{v:0{width}.0f}" for v in values]
        if (positions < 0).any() or set(map(len, strings)) != {width}:
            raise ValueError(f"Every trial must spell its stimulus in {width} characters.")
        present = list(spelled_out(strings)[positions].T)
    return design._features.read(present)


def _labels_by_features(design: Design, shown: Rows) -> IntArray:
    """The design's label for each of these stimuli."""
    n_stimuli = len(design.labels)
    both = design._rows.followed_by(shown)
    _, kinds = distinct(Rows(both.codes[:, LABEL + 1 :], both.numbers.astype(np.float32)))
    labels = np.full(kinds.max() + 1, MISSING)
    labels[kinds[:n_stimuli]] = design._label_codes
    if (
        kinds.max() > kinds[:n_stimuli].max()
        or (labels[kinds[:n_stimuli]] != design._label_codes).any()
    ):
        raise ValueError(
            "trials needs the column 'label', because the design does not have exactly one label "
            "for each stimulus in it."
        )
    return labels[kinds[n_stimuli:]]


def _stimuli(design: Design, table: Columns) -> Rows:
    """What each trial showed. The table's own features and labels come before the design's."""
    labels, positions = table.find("label"), table.find("stimulus")
    rows = _described(design, [table.find(name) for name in design._feature_columns])
    if rows is None and positions is None:
        also = f", or {design._feature_columns}" if design._feature_columns else ""
        raise ValueError(f"trials needs the column 'stimulus'{also}; it has {list(table)}.")
    if rows is None and design._spelled and positions is not None:
        width = len(design._features.names)
        if width > 1 and all(isinstance(cell, str) and len(cell) == width for cell in positions):
            rows, positions = _described(design, [positions]), None
    if rows is None:
        rows = design._rows.take(_positions(design, positions))
    elif labels is None and positions is None:
        rows.codes[:, LABEL] = _labels_by_features(design, rows)
    elif labels is None:
        rows.codes[:, LABEL] = design._label_codes[_positions(design, positions)]
    if labels is not None:
        rows.codes[:, LABEL] = design._features.codes(labels, LABEL, "trials['label']")
    return rows


def _positions(design: Design, cells: Any) -> IntArray:
    return check_positions(_numbers(cells), len(design.labels), "trials['stimulus']")


def _flags(table: Columns, name: str, default: BoolArray) -> BoolArray:
    if (cells := table.find(name)) is None:
        return default
    flags = _numbers(cells)
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"trials[{name!r}] must be true or false in every row.")
    return flags == 1


def _usually_learned(design: Design, table: Columns, answerable: BoolArray) -> BoolArray:
    """The design's own tests if it has as many trials, and otherwise those with no right answer."""
    learn = design._procedure.learn
    if len(learn) == len(answerable):
        return learn
    retests = (~learn & (design._session.answers != MISSING)).any()
    if retests and not answerable.all() and table.find("learned", "feedback", "label") is None:
        warnings.warn(
            f"The design has {len(learn)} trials and a session has {len(answerable)}, so its test "
            "of the training items is taken for more training. Mark it in a column 'learned'.",
            stacklevel=6,
        )
    return answerable


def _choices(design: Design, table: Columns) -> Choices:
    """A session from its trials in order. What the table does not say, the design does."""
    features, procedure, shown = design._features, design._procedure, _stimuli(design, table)
    n_trials, asked = len(shown.codes), table.find("asked")
    if asked is None and (procedure.asked != LABEL).any():
        raise ValueError("The design asks for features, so trials needs the column 'asked'.")
    if table.find("feedback") is None and (procedure.feedback != procedure.learn).any():
        raise ValueError("The design has trials without feedback, so trials needs that column.")
    asked = features.asked_columns([None] * n_trials if asked is None else asked, "trials['asked']")
    answerable = shown.codes[np.arange(n_trials), asked] != MISSING
    learn = _flags(table, "learned", _usually_learned(design, table, answerable))
    feedback = _flags(table, "feedback", learn) & learn
    cells, responses = np.asarray(table.find("response")), np.empty(n_trials, np.int64)
    for column in np.unique(asked):
        here = asked == column
        responses[here] = features.codes(cells[here], column, "trials['response']")
    return Choices(
        Session.of(features, shown, np.arange(n_trials), asked, feedback, learn), responses
    )
