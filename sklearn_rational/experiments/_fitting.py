"""Fit the model's parameters to group curves, or to one participant's choices.

Every evaluation uses the same learners, with the same orders and random numbers, so the loss is a
fixed function of the parameters and a fit repeats. It has steps, where a learner's partition
changes, and several valleys, so the search is differential evolution.
"""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import differential_evolution
from scipy.special import expit, logit
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning

from sklearn_rational._parameters import is_auto
from sklearn_rational._progress import Progress
from sklearn_rational._running import draw_seed
from sklearn_rational._typing import FloatArray, IntArray, Seed
from sklearn_rational.categorization.rows import MISSING
from sklearn_rational.categorization.tables.features import NUMERIC
from sklearn_rational.experiments._design import Block, Design, as_report, check_positions
from sklearn_rational.experiments._simulation import simulate

BOUNDS = {
    "coupling": (0.001, 0.999),
    "beta": (0.001, 20.0),
    "beta_label": (0.001, 20.0),
    "exponent": (0.1, 20.0),
}
POPULATION = 32


class CurveFit(NamedTuple):
    """What :func:`fit_curves` returns.

    Attributes
    ----------
    parameters : dict
        The fitted and the given parameters, as keywords for :func:`simulate`.
    sum_of_squares : float
        Of the differences between the human results and the fit's learners.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_curves, five_four
    >>> fit_curves(five_four(), 0.5, 1, 1, n_learners=20, random_state=0).sum_of_squares < 1
    True
    """

    parameters: dict[str, Any]
    sum_of_squares: float


class ChoiceFit(NamedTuple):
    """What :func:`fit_choices` returns.

    Attributes
    ----------
    parameters : dict
        The fitted and the given parameters, as keywords for :func:`simulate`.
    log_likelihood : float
        Of all the choices.
    aic, bic : float
        The information criteria; lower is better.
    n_parameters, n_choices : int
        The number of fitted parameters and of responses.

    Examples
    --------
    >>> from sklearn_rational.experiments import Design, fit_choices
    >>> trials = {"stimulus": [0], "response": ["A"]}
    >>> round(fit_choices(Design(["0", "1"], "AB"), trials, 0.5, 1, 1, 1).aic, 3)  # 2 log 2
    1.386
    """

    parameters: dict[str, Any]
    log_likelihood: float
    aic: float
    bic: float
    n_parameters: int
    n_choices: int


def _listed(designs: Any) -> list[Design]:
    listed = list(designs) if isinstance(designs, Sequence) else [designs]
    if not listed or not all(isinstance(design, Design) for design in listed):
        raise ValueError(f"designs must be a Design or a list of them; got {designs!r}.")
    return listed


def _free(parameters: dict[str, Any], designs: list[Design]) -> list[str]:
    """The parameters to fit. With no discrete feature, beta does nothing and is not one."""
    free = [name for name in BOUNDS if is_auto(parameters[name])]
    if "beta" in free and all(f.kind == NUMERIC for d in designs for f in d._encoder.features):
        free.remove("beta")
        parameters["beta"] = 1.0
    return free


def _from_unit(name: str, u: float) -> float:
    """A point of [0, 1] as a parameter: the coupling by its log odds, the others by their logs."""
    there, back = (logit, expit) if name == "coupling" else (np.log, np.exp)
    return float(back(np.interp(u, [0, 1], there(BOUNDS[name]))))


def _search(
    loss: Callable[[dict[str, Any]], float],
    given: dict[str, Any],
    free: list[str],
    seed: int,
    verbose: int,
) -> tuple[dict[str, Any], float]:
    if not free:
        return given, loss(given)

    def parameters(point: FloatArray) -> dict[str, Any]:
        return given | {name: _from_unit(name, u) for name, u in zip(free, point, strict=True)}

    population = qmc.Sobol(len(free), seed=seed).random(POPULATION if len(free) > 1 else 8)
    n_generations = 10 * (len(free) + 1)
    with Progress(verbose, "Fitting", len(population) * (1 + n_generations)) as progress:

        def objective(point: FloatArray) -> float:
            progress.advance(1)
            return loss(parameters(point))

        best = differential_evolution(
            objective,
            [(0, 1)] * len(free),
            init=population,
            maxiter=n_generations,
            recombination=0.9,
            tol=0,
            atol=1e-4,
            polish=False,
            seed=seed,
        )
    if at_bounds := {
        n: BOUNDS[n] for n, u in zip(free, best.x, strict=True) if abs(u - 0.5) > 0.49
    }:
        message = f"The fit ended at a limit of its search, {at_bounds}. Hold that parameter fixed."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return parameters(best.x), float(best.fun)


def fit_curves(
    designs: Design | Sequence[Design],
    coupling: float | str = "auto",
    beta: Any = "auto",
    beta_label: float | str = "auto",
    exponent: float | str = "auto",
    *,
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | None = None,
    n_learners: int = 200,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> CurveFit:
    """Find the parameters whose mean responses are closest to the human results, by least squares.

    Parameters
    ----------
    designs : Design or list of Design
        Experiments whose ``human`` results are errors or probabilities. They share the parameters.
    coupling, beta, beta_label, exponent : float or "auto", default="auto"
        ``"auto"`` is fitted, and a number is held fixed.
    inference, n_particles, numeric_prior, n_jobs, verbose
        As for :func:`simulate`.
    n_learners : int, default=200
        The learners that each evaluation runs on each design.
    random_state : int, RandomState instance or None, default=0
        Fixes those learners and the search.

    Returns
    -------
    fit : CurveFit
        The parameters and their sum of squares.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_curves, shepard_hovland_jenkins, simulate
    >>> design = shepard_hovland_jenkins(6)
    >>> fit = fit_curves(design, coupling=0.3, beta=0.5, beta_label=0.1, n_learners=20)
    >>> list(simulate(design, **fit.parameters).compare())
    ['block', 'error', 'model']
    """
    designs, seed = _listed(designs), draw_seed(random_state)
    humans = [design._read_human() for design in designs]
    if any(human.measure == "rating" for human in humans):
        raise ValueError("A rating is on no scale of the model's; rescale it as a 'probability'.")
    running: dict[str, Any] = {"n_learners": n_learners, "n_jobs": n_jobs, "random_state": seed}

    def loss(parameters: dict[str, Any]) -> float:
        models = [
            simulate(design, **parameters, **running).compare()["model"] for design in designs
        ]
        return float(
            sum(np.sum((m - h.observed) ** 2) for m, h in zip(models, humans, strict=True))
        )

    given = {"coupling": coupling, "beta": beta, "beta_label": beta_label, "exponent": exponent}
    given |= {"inference": inference, "n_particles": n_particles, "numeric_prior": numeric_prior}
    return CurveFit(*_search(loss, given, _free(given, designs), seed, verbose))


def _as_lived(design: Design, trials: Any) -> tuple[Design, IntArray]:
    """The design with exactly these trials, and the code of each response."""
    table = as_report(trials, "trials")
    if absent := [name for name in ("stimulus", "response") if name not in table]:
        raise ValueError(f"trials needs the columns {absent}.")
    if "learner" in table and len(set(table["learner"].tolist())) > 1:
        raise ValueError("trials holds more than one learner; fit each on its own.")
    stimuli = check_positions(table["stimulus"], len(design.labels), "trials['stimulus']")
    n = len(stimuli)
    if len(design._schedule.learn) == n:
        usual = design._schedule.learn
    else:
        usual = design._label_codes[stimuli] != MISSING
    flags = {"learned": table.get("learned", usual), "feedback": table.get("feedback", True)}
    if "feedback" not in table and (design._schedule.feedback != design._schedule.learn).any():
        raise ValueError("The design has trials without feedback, so trials needs that column.")
    for name, column in flags.items():
        if not set(np.ravel(column).tolist()) <= {0, 1}:
            raise ValueError(f"trials[{name!r}] must be true or false in every row.")
    learn, feedback = (np.full(n, column, bool) for column in flags.values())
    lived = copy.copy(design)
    lived.blocks = [Block(stimuli.tolist(), shuffle=False)]
    lived._schedule = lived._schedule._replace(feedback=feedback & learn, learn=learn)
    return lived, design._codes_of(table["response"], "trials['response']")


def fit_choices(
    designs: Design | Sequence[Design],
    trials: Any,
    coupling: float | str = "auto",
    beta: Any = "auto",
    beta_label: float | str = "auto",
    exponent: float | str = "auto",
    *,
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | None = None,
    n_learners: int = 100,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> ChoiceFit:
    """Fit one participant's trial-by-trial choices by maximum likelihood.

    The participant's partition is not observed. So the likelihood is the mean, over learners who
    get the same trials, of the probability that a learner makes all of the choices.

    Parameters
    ----------
    designs : Design or list of Design
        The stimuli and their labels. Give a list for several problems, each learned afresh.
    trials : dict of columns or data frame, or a list with one for each design
        The trials in order, with the columns ``stimulus`` (its position in the design) and
        ``response`` (a label, or missing). The optional flags ``feedback`` and ``learned`` mark
        trials without feedback and tests. Without ``learned``, the tests are the design's if the
        number of trials is too, and otherwise the transfer items.
    coupling, beta, beta_label, exponent : float or "auto", default="auto"
        ``"auto"`` is fitted, and a number is held fixed.
    inference, n_particles, numeric_prior, n_jobs, verbose
        As for :func:`simulate`.
    n_learners : int, default=100
        The learners that each evaluation runs. A particle filter with few particles varies much
        from run to run and needs thousands.
    random_state : int, RandomState instance or None, default=0
        Fixes those learners and the search.

    Returns
    -------
    fit : ChoiceFit
        The parameters, the log likelihood, AIC and BIC.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_choices, five_four, simulate
    >>> design = five_four(n_blocks=40)
    >>> trials = simulate(design, 0.4, 0.5, 1.0, 2.0, n_learners=1, random_state=0).trials()
    >>> fit = fit_choices(design, trials, coupling=0.4, beta=0.5, beta_label=1.0)
    >>> round(fit.parameters["exponent"]), fit.n_parameters, fit.n_choices
    (2, 1, 376)
    """
    tables = trials if isinstance(designs, Sequence) else [trials]
    designs, seed = _listed(designs), draw_seed(random_state)
    if not isinstance(tables, Sequence) or len(tables) != len(designs):
        raise ValueError("trials must be a list with one table for each of the designs.")
    sessions = [_as_lived(design, table) for design, table in zip(designs, tables, strict=True)]
    n_choices = sum(np.count_nonzero(responses != MISSING) for _, responses in sessions)
    if not n_choices:
        raise ValueError("trials['response'] holds no response.")
    running: dict[str, Any] = {"n_learners": n_learners, "n_jobs": n_jobs, "random_state": seed}

    def loss(parameters: dict[str, Any]) -> float:
        result = 0.0
        for design, responses in sessions:
            answered = np.flatnonzero(responses != MISSING)
            chosen = simulate(design, **parameters, **running).probabilities[
                :, answered, responses[answered]
            ]
            logs = np.log(np.maximum(chosen, np.finfo(float).tiny)).sum(axis=1)
            result -= np.logaddexp.reduce(logs) - math.log(n_learners)
        return float(result)

    given = {"coupling": coupling, "beta": beta, "beta_label": beta_label, "exponent": exponent}
    given |= {"inference": inference, "n_particles": n_particles, "numeric_prior": numeric_prior}
    free = _free(given, designs)
    parameters, least = _search(loss, given, free, seed, verbose)
    aic, bic = (2 * least + len(free) * cost for cost in (2, math.log(n_choices)))
    return ChoiceFit(parameters, -least, aic, bic, len(free), int(n_choices))
