"""Fit one model to group curves, or to one participant's choices."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from sklearn_rational._progress import Progress
from sklearn_rational._running import draw_seed
from sklearn_rational._typing import Seed
from sklearn_rational.experiments._design import Design
from sklearn_rational.experiments._estimation import ChoiceLoss, CurveLoss, search
from sklearn_rational.experiments._likelihood import Choices, Prediction
from sklearn_rational.experiments._models import Values
from sklearn_rational.experiments._parameters import check_running, model_keywords
from sklearn_rational.experiments._simulation import Cohort
from sklearn_rational.experiments._space import Space
from sklearn_rational.experiments._trials import read_problems

LARGE_ERROR = 1.0  # nats, which is the price of a parameter in AIC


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
    monte_carlo_error : float
        The standard error of the log likelihood from simulating learners; 0 if it is exact. That of
        AIC and BIC is twice this.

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
    monte_carlo_error: float = math.nan


def _listed(designs: Any) -> list[Design]:
    listed = list(designs) if isinstance(designs, Sequence) else [designs]
    if not listed or not all(isinstance(design, Design) for design in listed):
        raise ValueError(f"designs must be a Design or a list of them; got {designs!r}.")
    return listed


def _warn_at_bounds(space: Space, values: Values) -> None:
    if limits := {axis.label: (axis.low, axis.high) for axis in space.at_bounds(values)}:
        message = (
            f"The fit ended at a limit of its search, {limits}. Hold that parameter fixed, or "
            "widen its bounds."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def warn_if_noisy(fits: Sequence[ChoiceFit]) -> None:
    if (error := max(fit.monte_carlo_error for fit in fits)) > LARGE_ERROR:
        message = (
            f"A log likelihood has a Monte Carlo error of {error:.1f} nats, so its AIC and BIC "
            f"move by about {2 * error:.0f} with the seed and tend to be high. Raise n_learners."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def summarise(loss: ChoiceLoss, values: Values, predictions: Sequence[Prediction]) -> ChoiceFit:
    log_likelihood = sum(prediction.log_likelihood for prediction in predictions)
    error = math.hypot(*(prediction.error for prediction in predictions))
    k, n = loss.space.n_parameters, sum(choices.n_choices for choices in loss.sessions)
    aic, bic = (k * price - 2 * log_likelihood for price in (2, math.log(n)))
    return ChoiceFit(loss.space.keywords(values), log_likelihood, aic, bic, k, n, error)


def fit_curves(
    designs: Design | Sequence[Design],
    coupling: float | str = "auto",
    beta: Any = "auto",
    beta_label: float | str = "auto",
    exponent: float | str = "auto",
    *,
    model: str = "rational",
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | str | None = None,
    sensitivity: float | str = "auto",
    attention: Any = "auto",
    background: float | str = "auto",
    distance: str = "cityblock",
    lapse: float | str = 0.0,
    half_life: float | str | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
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
    coupling, beta, beta_label, exponent, sensitivity, attention, background, lapse, half_life
        As for :func:`fit_choices`: ``"auto"`` is fitted, and a number is held fixed.
    model, inference, n_particles, numeric_prior, distance, bounds, n_jobs, verbose
        As for :func:`fit_choices`.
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
    keywords, designs, seed = model_keywords(locals()), _listed(designs), draw_seed(random_state)
    check_running(n_learners, n_jobs, verbose)
    humans = [design._read_human() for design in designs]
    if any(human.measure == "rating" for human in humans):
        raise ValueError("A rating is on no scale of the model's; rescale it as a 'probability'.")
    space = Space(keywords, [design._session for design in designs], bounds)
    loss = CurveLoss(space, [Cohort.of(design, n_learners, seed) for design in designs], humans)
    with Progress(verbose, "Evaluations") as progress:
        outcome, values = loss(search(loss, seed, progress, n_jobs)[0])
    _warn_at_bounds(space, values)
    return CurveFit(space.keywords(values), outcome.loss)


def _own_sessions(designs: Any, trials: Any) -> list[Choices]:
    """The sessions of one participant."""
    pairs = [(designs, trials)]
    if isinstance(designs, Sequence):
        if not isinstance(trials, Sequence) or len(trials) != len(_listed(designs)):
            raise ValueError("trials must be a list with one table for each of the designs.")
        pairs = list(zip(designs, trials, strict=True))
    sessions = []
    for pair in pairs:
        problems = read_problems(*pair)
        if (n := len({problem.participant for problem in problems})) > 1:
            raise ValueError(
                f"trials holds more than one learner or participant: {n}. fit_participants fits "
                "each of them, or all with shared parameters."
            )
        sessions += [problem.choices for problem in problems]
    if not any(choices.n_choices for choices in sessions):
        raise ValueError("trials['response'] holds no response.")
    return sessions


def fit_choices(
    designs: Design | Sequence[Design] | Mapping[Any, Design],
    trials: Any,
    coupling: float | str = "auto",
    beta: Any = "auto",
    beta_label: float | str = "auto",
    exponent: float | str = "auto",
    *,
    model: str = "rational",
    inference: str = "local_map",
    n_particles: int = 1,
    numeric_prior: dict[str, Any] | str | None = None,
    sensitivity: float | str = "auto",
    attention: Any = "auto",
    background: float | str = "auto",
    distance: str = "cityblock",
    lapse: float | str = 0.0,
    half_life: float | str | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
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
    designs : Design, or a list or dict of them
        The stimuli and their labels. Give a list for several problems, each learned afresh, or a
        dict whose keys are in the column ``problem``.
    trials : dict of columns or data frame, or a list with one for each of a list of designs
        One row a trial, as for :func:`fit_participants`, which is the function for several people.
    coupling, beta, beta_label, exponent, sensitivity, attention, background
        As for :func:`simulate`. ``"auto"`` is fitted if the model has it, and a number is held
        fixed. A list such as ``beta=["auto", "auto", 1.0]`` has an entry for each feature. The
        prototype model's exponent is 1 unless it is given.
    lapse, half_life, numeric_prior
        As for :func:`simulate`, and fitted only when set to ``"auto"``. So is an entry of
        ``numeric_prior``; ``mu_0`` and ``sigma_0`` are then fitted for each feature.
    model, inference, n_particles, distance, n_jobs, verbose
        As for :func:`simulate`.
    bounds : dict, default=None
        The least and greatest value to try for some parameters, as in ``{"exponent": (1, 5)}``.
    n_learners : int, default=100
        The most learners that an evaluation of the search runs. Unless it is exact, the reported
        likelihood comes from eight new groups of learners that are at least as large.
    random_state : int, RandomState instance or None, default=0
        Fixes those learners and the search.

    Returns
    -------
    fit : ChoiceFit
        The parameters, the log likelihood with its Monte Carlo error, AIC and BIC.

    Examples
    --------
    >>> from sklearn_rational.experiments import fit_choices, five_four, simulate
    >>> design = five_four(n_blocks=40)
    >>> trials = simulate(design, 0.4, 0.5, 1.0, 2.0, n_learners=1, random_state=0).trials()
    >>> fit = fit_choices(design, trials, coupling=0.4, beta=0.5, beta_label=1.0)
    >>> round(fit.parameters["exponent"]), fit.n_parameters, fit.n_choices
    (2, 1, 376)
    """
    keywords, seed = model_keywords(locals()), draw_seed(random_state)
    check_running(n_learners, n_jobs, verbose)
    sessions = _own_sessions(designs, trials)
    space = Space(keywords, [choices.session for choices in sessions], bounds)
    loss = ChoiceLoss(space, sessions, n_learners, seed)
    with Progress(verbose, "Evaluations") as progress:
        values = loss.best_values(progress, n_jobs)
    fit = summarise(loss, values, loss.predictions(values))
    _warn_at_bounds(space, values)
    warn_if_noisy([fit])
    return fit
