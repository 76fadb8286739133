"""Simulate learners on a design, and lay out what they did as tables."""

import copy
from dataclasses import dataclass
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._report import Report
from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.rows import MISSING, Rows
from sklearn_rational.categorization.settings import check_settings, published_prior
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._design import Design
from sklearn_rational.experiments._learners import Record, draw_responses, run_learners

SEQUENTIAL = ("local_map", "particle_filter")
TRIALS_A_TASK = 2**17  # times particles: some hundredths of a second


@dataclass(frozen=True, repr=False)
class Simulation:
    """What :func:`simulate` returns. Each method gives a :class:`Report`, a dict of columns.

    Attributes
    ----------
    design : Design
        The experiment.
    stimuli : ndarray of shape (n_learners, n_trials)
        The stimulus of each trial.
    probabilities : ndarray of shape (n_learners, n_trials, n_classes)
        The probability of responding with each of ``design.classes``, before any feedback.
    partitions : ndarray of shape (n_learners, n_trials)
        Each learner's final partition: the cluster of each trial, or -1 in a test. For a particle
        filter it is that of one particle, drawn at random.

    Examples
    --------
    >>> from sklearn_rational.experiments import Design, simulate
    >>> simulation = simulate(Design(["00", "01", "11"], "AAB", 2), n_learners=10)
    >>> simulation.probabilities.shape, list(simulation.learning_curve())
    ((10, 6, 2), ['block', 'error'])
    """

    design: Design
    probabilities: FloatArray
    partitions: IntArray
    _order: IntArray
    _seeds: IntArray

    @property
    def stimuli(self) -> IntArray:
        return self.design._schedule.stimuli[self._order]

    def _sums(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """By block and stimulus: a learner's trials, responses by label, and errors (or NaN)."""
        design, n_learners = self.design, len(self._order)
        shape = (len(design.blocks), len(design.labels))
        cell = design._block_of_trial * shape[1] + design._schedule.stimuli
        n_trials = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        responses, cells = np.zeros((*shape, len(design.classes))), cell[self._order].ravel()
        for label in range(len(design.classes)):
            sums = np.bincount(cells, self.probabilities[..., label].ravel(), n_trials.size)
            responses[..., label] = sums.reshape(shape) / n_learners
        right = design._label_codes[:, None] == np.arange(len(design.classes))
        errors = np.where(right.any(axis=1), (responses * ~right).sum(axis=2), np.nan)
        return n_trials, responses, errors

    def _by_label(self, probabilities: FloatArray) -> dict[str, Any]:
        labels = self.design.classes.tolist()
        return {f"P({label})": probabilities[..., j].ravel() for j, label in enumerate(labels)}

    def _label_column(self, codes: IntArray) -> np.ndarray:
        classes = self.design.classes
        if (codes == MISSING).any():
            return np.append(classes, None if classes.dtype == object else np.nan)[codes]  # type: ignore[arg-type]
        return classes[codes]

    def learning_curve(self) -> Report:
        """The mean ``error`` on labelled stimuli in each ``block`` that shows any."""
        n_trials, _, errors = self._sums()
        n_scored = (n_trials * ~np.isnan(errors)).sum(axis=1)
        blocks = np.flatnonzero(n_scored)
        return Report(block=blocks + 1, error=np.nansum(errors, axis=1)[blocks] / n_scored[blocks])

    def by_stimulus(self) -> Report:
        """The mean ``P(label)`` and ``error`` for each ``block`` and ``stimulus`` shown in it."""
        n_trials, responses, errors = self._sums()
        shown = np.nonzero(n_trials)
        return Report(
            block=shown[0] + 1,
            stimulus=shown[1],
            **self._by_label(responses[shown] / n_trials[shown][:, None]),
            error=errors[shown] / n_trials[shown],
        )

    def trials(self) -> Report:
        """One row for each trial of each learner.

        The columns are ``learner``, ``trial`` and ``block`` (both from 1), ``stimulus``, its
        ``label``, whether there was ``feedback``, whether it was ``learned``, each ``P(label)``,
        the ``error``, a ``response`` drawn from those probabilities, and the ``cluster``.
        """
        design, schedule, (n_learners, n_trials) = (
            self.design,
            self.design._schedule,
            self._order.shape,
        )
        order, n_classes = self._order.ravel(), len(design.classes)
        require_memory(8 * len(order) * (11 + n_classes), f"A table of {len(order):,} trials")
        stimuli = schedule.stimuli[order]
        labels, responses = design._label_codes[stimuli], np.full(self._order.shape, MISSING)
        wrong = labels[:, None] != np.arange(n_classes)
        errors = (self.probabilities.reshape(wrong.shape) * wrong).sum(axis=1)
        if n_classes:
            draw_responses(self.probabilities, self._seeds, responses)
        return Report(
            learner=np.repeat(np.arange(n_learners), n_trials),
            trial=np.tile(1 + np.arange(n_trials), n_learners),
            block=np.tile(1 + design._block_of_trial, n_learners),
            stimulus=stimuli,
            label=self._label_column(labels),
            feedback=schedule.feedback[order] & (labels != MISSING),
            learned=schedule.learn[order],
            **self._by_label(self.probabilities),
            error=np.where(labels == MISSING, np.nan, errors),
            response=self._label_column(responses.ravel()),
            cluster=self.partitions.ravel(),
        )

    def compare(self) -> Report:
        """The design's human results, and in ``model`` the same mean over the learners.

        Beside a ``rating`` stands the probability of the label that was rated.
        """
        human, (n_trials, responses, errors) = self.design._read_human(), self._sums()
        by_result = np.moveaxis(responses[..., human.labels], 2, 0)
        sums = np.where(human.cells, errors if human.measure == "error" else by_result, 0)
        model = sums.sum(axis=(1, 2)) / (human.cells * n_trials).sum(axis=(1, 2))
        return Report(self.design.human or {}, model=model)


def _respond(beliefs: FloatArray, exponent: float) -> None:
    """Turn beliefs into response probabilities in place: p^exponent, normalised."""
    if exponent != 1 and beliefs.size:
        labels = np.moveaxis(beliefs, 2, 0)  # reducing over a short last axis is slow
        labels /= np.maximum.reduce(list(labels))
        np.power(beliefs, exponent, out=beliefs)
        labels /= sum(labels)


def simulate(
    design: Design,
    coupling: float = 0.5,
    beta: Any = 1.0,
    beta_label: float = 1.0,
    exponent: float = 1.0,
    *,
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | None = None,
    n_learners: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Simulation:
    """Run many learners of the published model through an experiment.

    On each trial a learner first responds, then gets any feedback, and then learns the stimulus.

    Parameters
    ----------
    design : Design
        The experiment.
    coupling : float, default=0.5
        The prior probability that two stimuli share a cluster.
    beta : float or array-like of shape (n_features,), default=1.0
        The prior of the discrete features.
    beta_label : float, default=1.0
        The prior of the label.
    exponent : float, default=1.0
        A label is chosen in proportion to its probability raised to this power.
    inference : {"local_map", "particle_filter"}, default="local_map"
        How a learner assigns stimuli to clusters.
    n_particles : int, default=1
        The size of each learner's particle filter.
    numeric_prior : dict, default=None
        Any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0`` for continuous features. The defaults
        are the stimuli's mean, a quarter of their range, 1 and 1.
    n_learners : int, default=1000
        The number of learners.
    n_jobs : int, default=None
        How many groups of learners run at once. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        With an int, each learner has the same trial order and random numbers whatever the other
        parameters are.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    simulation : Simulation
        The responses and partitions.

    Examples
    --------
    >>> from sklearn_rational.experiments import shepard_hovland_jenkins, simulate
    >>> easy, hard = (
    ...     simulate(shepard_hovland_jenkins(kind), 0.3, 0.5, 0.01, random_state=0).learning_curve()
    ...     for kind in (1, 6)
    ... )
    >>> bool((easy["error"] < hard["error"]).all())
    True
    """
    if not isinstance(design, Design):
        raise ValueError(f"design must be one Design; got {design!r}.")
    if inference not in SEQUENTIAL:
        raise ValueError(f"inference must be one of {SEQUENTIAL}; got {inference!r}.")
    if inference == "local_map" and n_particles != 1:
        raise ValueError(f"{n_particles=} needs inference='particle_filter'.")
    if not isinstance(exponent, Real) or not 0 <= exponent < np.inf:
        raise ValueError(f"exponent must be a finite number of 0 or more; got {exponent!r}.")
    check_scalar(n_learners, "n_learners", Integral, min_val=1)
    priors = {"coupling": coupling, "beta": beta, "beta_label": beta_label}
    running = {"n_particles": n_particles, "n_sweeps": 0, "n_jobs": n_jobs, "verbose": verbose}
    settings = check_settings(
        SimpleNamespace(**priors, **running, inference=inference, numeric_prior=numeric_prior)
    )
    if not settings.all_given:
        raise ValueError("coupling, beta and beta_label must be numbers; fit_curves can find them.")
    prior, method = published_prior(settings, design._encoder), settings.method(0)
    n_trials = len(design._block_of_trial)
    n_bytes = n_learners * (200 + 16 * n_trials * (2 + len(design.classes)))
    require_memory(n_bytes, f"{n_learners=:,}")
    require_memory(8 * n_trials * method.n_particles, f"{n_particles=}")

    rows = Rows(*(np.vstack([part, part]) for part in design._rows))
    rows.codes[: len(design.labels), LABEL] = MISSING
    seeds = np.array(spawn_seeds(draw_seed(random_state), 3 * n_learners)).reshape(-1, 3)
    step = max(1, TRIALS_A_TASK // (n_trials * method.n_particles))
    with Progress(verbose, "Learners", n_learners) as progress:
        groups = [seeds[start : start + step] for start in range(0, n_learners, step)]
        tasks = [(prior, rows, design._schedule, method, group, progress) for group in groups]
        record = Record(
            *map(np.concatenate, zip(*run_tasks(run_learners, tasks, n_jobs), strict=True))
        )
    _respond(record.beliefs, exponent)
    return Simulation(copy.copy(design), record.beliefs, record.clusters, record.order, seeds)
