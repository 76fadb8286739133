"""Time simulated learners, fit curves and people's choices, and recover parameters and models.

OMP_NUM_THREADS=1 python benchmarks/learners.py [speed] [fit] [people] [recovery] [models]
"""

import itertools
import sys
import time
import warnings

import numpy as np
import pandas as pd
from measuring import DATA, seconds
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import CategoricalNB

from sklearn_rational.experiments import (
    fit_choices,
    fit_curves,
    fit_participants,
    five_four,
    shepard_hovland_jenkins,
    simulate,
    smith_minda,
)

SIX_TYPES = [shepard_hovland_jenkins(kind) for kind in range(1, 7)]
PROBLEMS = [smith_minda(name, 2) for name in ("exceptions", "separable", "small")] * 3
PROBLEMS += [five_four(8)] * 3
LEARNERS = ("local_map", "particle_filter")
PRIORS = ["coupling", "beta", "beta_label", "exponent"]
MODELS = ["rational", "exemplar", "prototype"]


def speed():
    """1,000 learners of each of the six types, over 1,000 one-row calls of CategoricalNB."""
    X, y = SIX_TYPES[0].stimuli, np.arange(8) // 4
    bayes = CategoricalNB().fit(X, y)
    unit = seconds(lambda: [bayes.partial_fit(X[[i % 8]], y[[i % 8]]) for i in range(1000)])
    for inference in LEARNERS:

        def curves(inference=inference):
            for design in SIX_TYPES:
                simulate(design, 0.3, 0.1, 0.1, 0.93, inference=inference).learning_curve()

        print(f"{inference}: {seconds(curves) / unit:.2f} of CategoricalNB's time")


def fit():
    """The sum of squares of the fit to the six types, and that of 2,000 fresh learners."""
    for inference in LEARNERS:
        start = time.process_time()
        result = fit_curves(SIX_TYPES, inference=inference, n_learners=100)
        spent, fresh = time.process_time() - start, 0
        for design in SIX_TYPES:
            both = simulate(design, **result.parameters, n_learners=2000, random_state=1).compare()
            fresh += np.sum((both["error"] - both["model"]) ** 2)
        values = ", ".join(f"{name} {result.parameters[name]:.3g}" for name in PRIORS)
        print(
            f"{inference}: {result.sum_of_squares:.3f}, fresh {fresh:.3f}; {values}; {spent:.0f} s"
        )


def read_people(name):
    return pd.read_csv(DATA / "experiments" / f"devraj_2024_{name}.csv")


def people(seeds=(0, 1, 2)):
    """Twelve participants of Devraj, Griffiths and Zhang (2024), against the best fits known."""
    trials, known = read_people("trials"), read_people("best_fits")
    fit_choices(smith_minda(), trials[:20], 0.5, 1, 1)  # compiles
    for seed in seeds:
        start = time.process_time()
        table = fit_participants(smith_minda(), trials, "rational", random_state=seed).table
        spent = (time.process_time() - start) / len(known)
        gaps = table["log_likelihood"] - known["best_log_likelihood"]
        print(f"seed {seed}: {gaps.min():+.2f} to {gaps.max():+.2f} nats; {spent:.1f} s each")
    print(fit_participants(smith_minda(), trials, [*MODELS, "per_category"]))
    print(f"guessing: log likelihood {len(trials) * np.log(0.5):.0f}")


def random_parameters(model, rng):
    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    if model == "rational":
        return dict(zip(PRIORS, map(between, [0.1, 0.1, 0.1, 0.7], [0.7, 2, 2, 3]), strict=True))
    shared = {"model": model, "sensitivity": between(4, 12), "attention": rng.dirichlet(np.ones(6))}
    if model == "exemplar":
        return shared | {"background": between(0.05, 1), "exponent": between(0.7, 3)}
    return shared | {"background": between(0.001, 0.02)}


def models():
    """How often BIC and AIC pick each of MODELS for twelve participants simulated by one."""
    rng, design = np.random.default_rng(0), smith_minda()
    fits = fit_participants(design, read_people("trials"), MODELS).fits
    sources = {
        "random": lambda model, _: random_parameters(model, rng),
        "people's": lambda model, participant: fits[participant, model].parameters,
    }
    for (source, parameters), model in itertools.product(sources.items(), MODELS):
        tables = []
        for participant in range(1, 13):
            options = parameters(model, participant) | {"random_state": int(rng.integers(2**31))}
            trials = simulate(design, n_learners=1, **options).trials()
            tables.append(pd.DataFrame(trials).assign(participant=participant))
        table = fit_participants(design, pd.concat(tables), MODELS).table
        wins = {c: np.bincount(table[c].reshape(-1, 3).argmin(1), None, 3) for c in ("bic", "aic")}
        print(f"{model} with {source} parameters: BIC {wins['bic']}, AIC {wins['aic']}")


def recovery(n_participants=12):
    """Fit local MAP participants with random parameters who each learned twelve problems."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(n_participants):
        values = np.exp(rng.uniform(np.log([0.1, 0.1, 0.1, 0.7]), np.log([0.7, 2, 2, 3])))
        trials = [
            simulate(design, *values, n_learners=1, random_state=int(rng.integers(2**31))).trials()
            for design in PROBLEMS
        ]
        result = fit_choices(PROBLEMS, trials, n_learners=20)
        at_truth = fit_choices(PROBLEMS, trials, *values, n_learners=20).log_likelihood
        fitted = [result.parameters[name] for name in PRIORS]
        rows.append([*values, *fitted, result.log_likelihood - at_truth])
    table = pd.DataFrame(rows, columns=[*PRIORS, *(f"fitted {p}" for p in PRIORS), "gain"])
    print(table.round(2).to_string())
    for name in PRIORS:
        true, fitted = np.log(table[name]), np.log(table[f"fitted {name}"])
        rank, factor = true.corr(fitted, "spearman"), np.exp((fitted - true).abs().median())
        print(f"{name}: rank correlation {rank:.2f}, typical factor {factor:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in sys.argv[1:] or ["speed", "fit", "people", "recovery", "models"]:
        print(f"\n{globals()[part].__doc__}")
        globals()[part]()
