"""Simulate learners on a design, and lay out what they did as tables."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_rational._compile import kernel
from sklearn_rational._progress import Progress, run_tasks
from sklearn_rational._report import Report
from sklearn_rational._running import draw_seed, require_memory
from sklearn_rational._typing import BoolArray, FloatArray, IntArray, Seed
from sklearn_rational.categorization.inference.randomness import uniform
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._design import Design, Human
from sklearn_rational.experiments._learners import TRIALS_A_TASK, Record, learner_seeds
from sklearn_rational.experiments._models import Model, Values
from sklearn_rational.experiments._parameters import check_running, model_keywords
from sklearn_rational.experiments._responses import draw_responses, errors_of, respond
from sklearn_rational.experiments._session import Session
from sklearn_rational.experiments._space import Space

ORDER, SEATING, RESPONSE = range(3)  # a learner's random streams


@kernel
def _shuffle(earliest: IntArray, seeds: IntArray, orders: IntArray) -> None:
    for learner in range(len(orders)):
        for t in range(len(earliest)):
            place = earliest[t] + int(uniform(seeds[learner], t) * (t + 1 - earliest[t]))
            orders[learner, t] = orders[learner, place]
            orders[learner, place] = t


class Cohort(NamedTuple):
    """Learners before they have a model: the order of their trials, and their random streams."""

    design: Design
    orders: IntArray  # (n_learners, n_trials) the trial of the procedure that is shown
    seeds: IntArray  # (3, n_learners)

    @classmethod
    def of(cls, design: Design, n_learners: int, seed: int) -> Self:
        session = design._session
        n_bytes = n_learners * (200 + 16 * session.n_trials * (2 + session.most_options))
        require_memory(n_bytes, f"{n_learners=:,}")
        seeds = learner_seeds(seed, 3 * n_learners).reshape(-1, 3).T.copy()
        orders = np.zeros((n_learners, session.n_trials), np.int32)
        _shuffle(design._procedure.earliest, seeds[ORDER], orders)
        return cls(copy.copy(design), orders, seeds)

    def run(
        self, model: Model, values: Values, progress: Progress, n_jobs: int | None = None
    ) -> "Simulation":
        n_learners, n_trials = self.orders.shape
        step = max(1, TRIALS_A_TASK // (n_trials * model.n_particles))
        groups = [slice(start, start + step) for start in range(0, n_learners, step)]
        tasks = [
            (model, values, self.design._session, self.orders[g], self.seeds[SEATING, g], progress)
            for g in groups
        ]
        parts = zip(*run_tasks(_run_group, tasks, n_jobs), strict=True)
        probabilities, partitions, _ = map(np.concatenate, parts)
        return Simulation(self.design, probabilities, partitions, self)


def _run_group(
    model: Model,
    values: Values,
    session: Session,
    orders: IntArray,
    seeds: IntArray,
    progress: Progress,
) -> Record:
    progress.advance(0)
    record = model.run(values, session, orders, seeds, merge=False)
    n_options = session.n_options
    n_options = n_options[orders] if np.ptp(n_options) else n_options
    respond(record.beliefs, n_options, values["exponent"], values["lapse"])
    progress.advance(len(seeds))
    return record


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
        The probability of responding with each of ``design.classes``, before any feedback. On a
        trial that asks for a feature it is that of each of the feature's sorted values, and the
        last axis is as long as the most values that are asked for.
    partitions : ndarray of shape (n_learners, n_trials)
        Each learner's final partition: the cluster of each trial, or -1 in a test. For a particle
        filter it is that of one particle, drawn at random. An exemplar learner has a cluster for
        each distinct stimulus, and a prototype learner for each category.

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
    _cohort: Cohort

    @property
    def stimuli(self) -> IntArray:
        return self.design._procedure.stimuli[self._cohort.orders]

    def _trial_means(self) -> tuple[FloatArray, FloatArray]:
        """For each trial of the procedure, wherever it was shown: the responses, and the error."""
        orders, answers = self._cohort.orders, self.design._session.answers
        means = np.zeros_like(self.probabilities[0])
        for code in range(means.shape[1]):
            means[:, code] = np.bincount(orders.ravel(), self.probabilities[..., code].ravel())
        means /= len(orders)
        return means[:, : len(self.design.classes)], errors_of(means, answers)

    def _sums(self, trials: BoolArray, numbers: FloatArray) -> tuple[IntArray, FloatArray]:
        """By block and stimulus: how many of these trials there are, and their numbers' sum."""
        procedure, shape = (
            self.design._procedure,
            (len(self.design.blocks), len(self.design.labels)),
        )
        counts, sums = np.zeros(shape, int), np.zeros(shape + numbers.shape[1:])
        cells = procedure.block[trials], procedure.stimuli[trials]
        np.add.at(counts, cells, 1)
        np.add.at(sums, cells, numbers[trials])
        return counts, sums

    def _model_of(self, human: Human) -> FloatArray:
        """The learners' mean that goes with each human result."""
        responses, errors = self._trial_means()
        if human.measure == "error":
            counts, sums = self._sums(~np.isnan(errors), errors)
        else:
            counts, sums = self._sums(self.design._procedure.asked == LABEL, responses)
            sums = np.moveaxis(sums[..., human.labels], 2, 0)
        return (human.cells * sums).sum(axis=(1, 2)) / (human.cells * counts).sum(axis=(1, 2))

    def learning_curve(self) -> Report:
        """The mean ``error`` in each ``block`` that has trials with a right answer."""
        _, errors = self._trial_means()
        counts, sums = (part.sum(axis=1) for part in self._sums(~np.isnan(errors), errors))
        blocks = np.flatnonzero(counts)
        return Report(block=blocks + 1, error=sums[blocks] / counts[blocks])

    def by_stimulus(self) -> Report:
        """The mean ``P(label)`` and ``error`` for each ``block`` and ``stimulus`` shown in it."""
        (responses, errors), asked = self._trial_means(), self.design._procedure.asked
        shown = np.nonzero(self._sums(np.ones(len(asked), bool), errors)[0])
        (n_labelled, responses), (n_scored, errors) = (
            self._sums(asked == LABEL, responses),
            self._sums(~np.isnan(errors), errors),
        )
        with np.errstate(invalid="ignore"):  # no such trial, so no mean
            responses, errors = responses / n_labelled[..., None], errors / n_scored
        return Report(
            block=shown[0] + 1,
            stimulus=shown[1],
            **by_label(self.design, responses[shown]),
            error=errors[shown],
        )

    def trials(self) -> Report:
        """One row for each trial of each learner, which :func:`fit_participants` takes as it is.

        The columns are ``learner``, ``trial`` and ``block`` (both from 1), ``stimulus``, its
        ``label``, whether there was ``feedback``, whether it was ``learned``, each ``P(label)``,
        the ``error``, a ``response`` drawn from those probabilities, and the ``cluster``. If the
        design asks for features, ``asked`` holds ``"label"`` or the feature's name.
        """
        design, (n_learners, n_trials) = self.design, self._cohort.orders.shape
        features, procedure, order = (
            design._features,
            design._procedure,
            self._cohort.orders.ravel(),
        )
        probabilities = self.probabilities.reshape(len(order), -1)
        n_bytes = 8 * len(order) * (14 + 2 * probabilities.shape[1])
        require_memory(n_bytes, f"A table of {len(order):,} trials")
        stimuli, asked = procedure.stimuli[order], procedure.asked[order]
        answers, responses = design._session.answers[order], np.full(self.partitions.shape, MISSING)
        if probabilities.size:
            draw_responses(self.probabilities, self._cohort.seeds[RESPONSE], responses)
        names = np.array(["label", *(features.names[j] for j in features.discrete)])
        return Report(
            learner=np.repeat(np.arange(n_learners), n_trials),
            trial=np.tile(1 + np.arange(n_trials), n_learners),
            block=np.tile(1 + procedure.block, n_learners),
            stimulus=stimuli,
            label=features.cells(design._label_codes[stimuli], np.array([LABEL])),
            **({"asked": names[asked]} if procedure.asked.any() else {}),
            feedback=procedure.feedback[order] & (answers != MISSING),
            learned=procedure.learn[order],
            **by_label(design, np.where((asked == LABEL)[:, None], probabilities, np.nan)),
            error=errors_of(probabilities, answers),
            response=features.cells(responses.ravel(), asked),
            cluster=self.partitions.ravel(),
        )

    def compare(self) -> Report:
        """The design's human results, and in ``model`` the same mean over the learners.

        Beside a ``rating`` stands the probability of the label that was rated.
        """
        return Report(self.design.human or {}, model=self._model_of(self.design._read_human()))


def by_label(design: Design, probabilities: FloatArray) -> dict[str, Any]:
    """A column ``P(label)`` for each of the design's labels."""
    return {f"P({label})": probabilities[:, j] for j, label in enumerate(design.classes.tolist())}


def simulate(
    design: Design,
    coupling: float = 0.5,
    beta: Any = 1.0,
    beta_label: float = 1.0,
    exponent: float = 1.0,
    *,
    model: str = "rational",
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | None = None,
    sensitivity: float = 1.0,
    attention: Any = None,
    background: float = 0.0,
    distance: str = "cityblock",
    lapse: float = 0.0,
    half_life: float | None = None,
    n_learners: int = 1000,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Simulation:
    """Run many learners through an experiment.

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
    model : {"rational", "per_category", "exemplar", "prototype"}, default="rational"
        Anderson's model, one Dirichlet process for each category, the generalized context model, or
        the multiplicative prototype model. Setting a parameter that it does not have is an error.
    inference : {"local_map", "particle_filter"}, default="local_map"
        How a learner assigns stimuli to clusters.
    n_particles : int, default=1
        The size of each learner's particle filter.
    numeric_prior : dict, default=None
        Any of ``mu_0``, ``sigma_0``, ``lambda_0`` and ``a_0`` for continuous features. The defaults
        are the mean of the stimuli that are learned, a quarter of their range, 1 and 1.
    sensitivity : float, default=1.0
        How fast similarity falls with distance, in the exemplar and prototype models.
    attention : array-like of shape (n_features,), default=None
        Their weight for each feature in the distance. It is scaled to sum to 1; None is equal.
    background : float, default=0.0
        The evidence that they add for every response, so that a weak memory leads to guessing.
    distance : {"cityblock", "euclidean"}, default="cityblock"
        Their distance, for separable and for integral features.
    lapse : float, default=0.0
        The share of trials on which the response is a uniform guess.
    half_life : float, default=None
        The number of learned trials after which a memory counts for half. None never forgets.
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
    keywords = model_keywords(locals())
    if not isinstance(design, Design):
        raise ValueError(f"design must be one Design; got {design!r}.")
    check_running(n_learners, n_jobs, verbose)
    space = Space(keywords, [design._session])
    if space.axes:
        names = ", ".join(axis.label for axis in space.axes)
        raise ValueError(f"Parameters must be numbers here; fit_curves can find {names}.")
    cohort = Cohort.of(design, n_learners, draw_seed(random_state))
    with Progress(verbose, "Learners", n_learners) as progress:
        return cohort.run(space.model, space.given, progress, n_jobs)
