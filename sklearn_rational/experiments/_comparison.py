"""Fit several models to every participant in a long table of trials, and tabulate the results."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn.utils import check_scalar

from sklearn_rational._progress import Progress
from sklearn_rational._report import Report
from sklearn_rational._running import draw_seed
from sklearn_rational._typing import Seed
from sklearn_rational.categorization.inference.randomness import spawn_seeds
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.encoder import LABEL
from sklearn_rational.experiments._design import Design
from sklearn_rational.experiments._estimation import ChoiceLoss
from sklearn_rational.experiments._fitting import ChoiceFit, fit_choices, summarise, warn_if_noisy
from sklearn_rational.experiments._likelihood import Prediction
from sklearn_rational.experiments._models import KEYWORDS, Values
from sklearn_rational.experiments._parameters import check_running, model_keywords
from sklearn_rational.experiments._responses import errors_of
from sklearn_rational.experiments._simulation import by_label
from sklearn_rational.experiments._space import Space
from sklearn_rational.experiments._trials import Problem, read_problems

STATISTICS = ("n_choices", "n_parameters", "log_likelihood", "monte_carlo_error", "aic", "bic")
TAIL = 0.025  # on each side of an interval
EVERYONE = "all"  # the participant of a pooled fit, or of a table that names none


@dataclass(frozen=True, repr=False)
class Comparison:
    """What :func:`fit_participants` returns. It prints as its :meth:`summary`.

    Attributes
    ----------
    table : Report
        One row for each ``participant`` and ``model``: ``n_choices``, ``n_parameters``,
        ``log_likelihood``, its ``monte_carlo_error``, ``aic``, ``bic``, and ``delta_bic`` above the
        participant's best model. Then comes a column for each fitted parameter, with NaN where it
        was not fitted. After a bootstrap, ``<parameter>_low`` and ``<parameter>_high`` hold its
        95% interval. ``at_bounds`` names the parameters that ended at a limit of the search.
    trials : Report
        One row for each ``model`` and ``row`` of the table that was fitted, with its
        ``participant`` and its place ``trial`` in their session, from 1. ``probability`` is that of
        the response that was made, given all that went before, and its logs sum to the log
        likelihood. Then come each ``P(label)``, the model's probability of an ``error``, and the
        participant's ``observed_error``, 0 or 1. What does not apply to a trial is NaN.
    fits : dict
        The :class:`ChoiceFit` of each ``(participant, model)``.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_participants, five_four, simulate
    >>> trials = simulate(five_four(), n_learners=2, random_state=0).trials()
    >>> comparison = fit_participants(five_four(), trials, "prototype", attention=None)
    >>> comparison.table["n_parameters"], len(comparison.trials["probability"])
    (array([2, 2]), 212)
    """

    table: Report
    trials: Report
    fits: dict[tuple[Any, Any], ChoiceFit]

    def summary(self) -> Report:
        """For each ``model``: the sums over the participants, and for how many its BIC is best."""
        table, names = self.table, list(dict.fromkeys(self.table["model"].tolist()))
        member = table["model"] == np.array(names)[:, None]
        return Report(
            model=np.array(names),
            **{n: member @ table[n] for n in ("n_parameters", "log_likelihood", "aic", "bic")},
            monte_carlo_error=np.sqrt(member @ table["monte_carlo_error"] ** 2),
            n_best=(member & (table["delta_bic"] == 0)).sum(axis=1),
        )

    def __repr__(self) -> str:
        return repr(self.summary())


class Job(NamedTuple):
    """One model for the problems that share its parameters."""

    participant: Any
    model: str
    problems: list[Problem]
    loss: ChoiceLoss


class Fitted(NamedTuple):
    job: Job
    values: Values
    predictions: list[Prediction]  # of each problem
    fit: ChoiceFit


def _keywords_by_model(models: Any, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """All the keywords of ``fit_choices`` that describe each model, with its bounds."""
    if not isinstance(models, Mapping):
        names = [models] if isinstance(models, str) or not np.iterable(models) else models
        models = {str(name): {"model": name} for name in names}
    if not models or not all(isinstance(own, Mapping) for own in models.values()):
        raise ValueError(
            f"models must list names, or map names to dicts of keywords; got {models!r}."
        )
    signature = inspect.signature(fit_choices).parameters
    defaults = model_keywords({n: p.default for n, p in signature.items()}) | {"bounds": None}
    keywords, unused = {}, set(shared)
    for name, own in models.items():
        if unknown := own.keys() - defaults.keys():
            raise ValueError(f"models[{name!r}] has {sorted(unknown)}; its keys are {[*defaults]}.")
        model = own.get("model", name if name in KEYWORDS else defaults["model"])
        if not isinstance(model, str) or model not in KEYWORDS:
            raise ValueError(f"model must be one of {tuple(KEYWORDS)}; got {model!r}.")
        taken = {key: shared[key] for key in (*KEYWORDS[model], "bounds") if key in shared}
        keywords[str(name)] = defaults | taken | dict(own) | {"model": model}
        unused -= taken.keys()
    if unused:
        raise ValueError(f"None of the models {[*keywords]} has the parameters {sorted(unused)}.")
    return keywords


def _jobs(
    groups: dict[Any, list[Problem]],
    keywords: dict[str, dict[str, Any]],
    n_learners: int,
    seed: int,
) -> Iterator[Job]:
    for participant, problems in groups.items():
        sessions = [problem.choices for problem in problems]
        if not any(choices.n_choices for choices in sessions):
            raise ValueError(
                f"trials['response'] holds no response of participant {participant!r}."
            )
        for name, own in keywords.items():
            space = Space(own, [choices.session for choices in sessions], own["bounds"])
            yield Job(participant, name, problems, ChoiceLoss(space, sessions, n_learners, seed))


def _fit(
    loss: ChoiceLoss, progress: Progress, n_jobs: int | None
) -> tuple[Values, list[Prediction]]:
    values = loss.best_values(progress, n_jobs)
    return values, loss.predictions(values)


def _refit(
    loss: ChoiceLoss, values: Values, seed: int, progress: Progress, n_jobs: int | None
) -> dict[str, float]:
    """The estimates from responses that the fitted model makes on the same trials."""
    seeds = spawn_seeds(seed, len(loss.sessions))
    sessions = [
        choices.simulated(loss.space.model, values, own)
        for choices, own in zip(loss.sessions, seeds, strict=True)
    ]
    return loss.space.estimates(replace(loss, sessions=sessions).best_values(progress, n_jobs))


def _spread(
    function: Callable[..., Any], tasks: list[tuple[Any, ...]], n_jobs: int | None, bar: Progress
) -> list[Any]:
    """Run whole fits in processes, because a search spends much of its time holding the GIL."""
    outer, inner = (n_jobs, None) if len(tasks) > 1 else (None, n_jobs)
    results = []
    with Progress() as running:
        calls = (delayed(function)(*task, running, inner) for task in tasks)
        for result in Parallel(outer, return_as="generator")(calls):
            results.append(result)
            bar.advance(1)
    return results


def _stack(parts: list[dict[str, Any]]) -> Report:
    """Tables one under another, with NaN in the columns that one lacks."""
    names, sizes = (
        dict.fromkeys(n for part in parts for n in part),
        [len(p["model"]) for p in parts],
    )
    return Report(
        (
            name,
            np.concatenate(
                [p.get(name, np.full(n, np.nan)) for p, n in zip(parts, sizes, strict=True)]
            ),
        )
        for name in names
    )


def _trial_rows(model: str, problem: Problem, prediction: Prediction) -> dict[str, Any]:
    session, responses = problem.choices.session, problem.choices.responses
    probabilities, n = prediction.probabilities, session.n_trials
    participant = EVERYONE if problem.participant is None else problem.participant
    unscored = (responses == MISSING) | (session.answers == MISSING)
    of_label = (session.schedule.asked == LABEL)[:, None]
    return {
        "model": np.full(n, model),
        "row": problem.rows,
        "participant": np.full(n, participant),
        "trial": 1 + np.arange(n),
        "probability": np.where(responses == MISSING, np.nan, probabilities[range(n), responses]),
        **by_label(problem.design, np.where(of_label, probabilities, np.nan)),
        "error": errors_of(probabilities, session.answers),
        "observed_error": np.where(unscored, np.nan, responses != session.answers),
    }


def _trials(fitted: list[Fitted]) -> Report:
    """By model, and then in the order of the user's rows."""
    table = _stack(
        [
            _trial_rows(job.model, problem, prediction)
            for job, _, predictions, _ in fitted
            for problem, prediction in zip(job.problems, predictions, strict=True)
        ]
    )
    _, first, models = np.unique(table["model"], return_index=True, return_inverse=True)
    order = np.lexsort([table["row"], first[models]])
    return Report((name, cells[order]) for name, cells in table.items())


def _table(fitted: list[Fitted], refits: list[dict[str, float]]) -> Report:
    """One row for each fit. ``refits`` holds equally many for each, one fit after another."""
    least: dict[Any, float] = {}
    for job, _, _, fit in fitted:
        least[job.participant] = min(fit.bic, least.get(job.participant, np.inf))
    rows, at_bounds, n = [], [], len(refits) // len(fitted)
    for j, (job, values, _, fit) in enumerate(fitted):
        row = {"participant": job.participant, "model": job.model}
        row |= {name: getattr(fit, name) for name in STATISTICS}
        row["delta_bic"] = fit.bic - least[job.participant]
        for label, estimate in job.loss.space.estimates(values).items():
            row[label] = estimate
            # Order statistics, since there is nothing between a number and an infinite half-life.
            if draws := sorted(refit[label] for refit in refits[j * n : (j + 1) * n]):
                outside = max(0, round(TAIL * (n + 1)) - 1)
                row |= {f"{label}_low": draws[outside], f"{label}_high": draws[-1 - outside]}
        rows.append({name: np.array([cell]) for name, cell in row.items()})
        at_bounds.append(", ".join(axis.label for axis in job.loss.space.at_bounds(values)))
    return Report(_stack(rows), at_bounds=np.array(at_bounds))


def fit_participants(
    designs: Design | Mapping[Any, Design],
    trials: Any,
    models: Any = ("rational", "exemplar", "prototype"),
    *,
    pooled: bool = False,
    n_bootstrap: int = 0,
    n_learners: int = 100,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
    **parameters: Any,
) -> Comparison:
    """Fit models to each participant's choices by maximum likelihood, and compare them.

    Parameters
    ----------
    designs : Design, or dict of Design
        The stimuli and their labels. The keys of a dict are the values of the column ``problem``.
    trials : dict of columns or data frame
        One row a trial, in any order. It needs ``response``, which is empty where there was none,
        and either ``stimulus``, a position in the design, or the design's feature columns. It may
        have ``participant``, ``trial``, ``label``, ``problem``, ``asked``, ``feedback`` and
        ``learned``; see :doc:`/experiments`.
    models : list of str or dict, default=("rational", "exemplar", "prototype")
        Names of models, of which ``"per_category"`` is the fourth. Or a dict from names of your own
        to keywords of :func:`fit_choices`, such as ``{"forgetful": {"half_life": "auto"}}``.
    pooled : bool, default=False
        Whether all participants share one set of parameters. Each still learns on their own.
    n_bootstrap : int, default=0
        How many times each fitted model responds to the same trials and is fitted again, for 95%
        intervals of its parameters. Each time costs one fit; use 200 or more for a paper.
    n_learners, random_state
        As for :func:`fit_choices`, which gives the same fit of a participant.
    n_jobs : int, default=None
        How many fits run at once. The result does not depend on it.
    verbose : int, default=0
        Whether to show a progress bar.
    **parameters
        Keywords of :func:`fit_choices`, such as ``lapse="auto"`` or ``bounds``, for every model
        that has them.

    Returns
    -------
    comparison : Comparison
        The parameters and criteria of each fit, and each trial's probability.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_participants, simulate, smith_minda
    >>> design = smith_minda(n_segments=4)
    >>> people = simulate(design, model="prototype", sensitivity=6, n_learners=2, random_state=0)
    >>> models = ["exemplar", "prototype"]
    >>> fit_participants(design, people.trials(), models, attention=None).summary()["n_best"]
    array([0, 2])
    """
    check_running(n_learners, n_jobs, verbose)
    check_scalar(n_bootstrap, "n_bootstrap", Integral, min_val=0)
    keywords, seed = _keywords_by_model(models, parameters), draw_seed(random_state)
    groups: dict[Any, list[Problem]] = {}
    for problem in read_problems(designs, trials):
        together = pooled or problem.participant is None
        groups.setdefault(EVERYONE if together else problem.participant, []).append(problem)
    jobs = list(_jobs(groups, keywords, n_learners, seed))
    with Progress(verbose, "Fits", len(jobs) * (1 + n_bootstrap)) as bar:
        results = _spread(_fit, [(job.loss,) for job in jobs], n_jobs, bar)
        fitted = [
            Fitted(job, values, predictions, summarise(job.loss, values, predictions))
            for job, (values, predictions) in zip(jobs, results, strict=True)
        ]
        seeds = iter(spawn_seeds(seed, len(jobs) * n_bootstrap))
        tasks = [(f.job.loss, f.values, next(seeds)) for f in fitted for _ in range(n_bootstrap)]
        refits = _spread(_refit, tasks, n_jobs, bar)
    fits = {(f.job.participant, f.job.model): f.fit for f in fitted}
    warn_if_noisy(list(fits.values()))
    return Comparison(_table(fitted, refits), _trials(fitted), fits)
