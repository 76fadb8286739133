"""What the ICA likelihood costs on 20,000 steps of four speakers and eight microphones.

    python benchmarks/ica_speed.py [FOLDER]

FOLDER is a checkout of another version, which is timed in the same run. The peer is FastICA, which
is told the number of speakers; a speaker then counts as talking where the smoothed power of its
component is above the midpoint, on a log scale, of its quiet and its loud level.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.decomposition import FastICA

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party

X, VOICES = make_cocktail_party(20_000, 8, 4, random_state=0)


def error(found):
    """The share of wrong speaker-steps, with missed and surplus chains."""
    width = max(found.shape[1], VOICES.shape[1])
    both = (np.pad(part, ((0, 0), (0, width - part.shape[1]))).T for part in (VOICES != 0, found))
    wrong = cdist(*both, "hamming")
    return wrong[linear_sum_assignment(wrong)].sum() / VOICES.shape[1]


def this_version():
    model = InfiniteFactorialHMM("ica", random_state=0)
    model.fit_transform(X[:300])  # compiles
    start = time.process_time()
    model.fit(X)
    row = {"fit, s": time.process_time() - start}
    for name, causal in (("smoothed", False), ("causal", True)):
        model.set_params(causal=causal).transform(X[:10])
        start = time.process_time()
        found = model.transform(X)
        row |= {f"{name}, s": time.process_time() - start, f"{name} error": error(found)}
    return row


def peer():
    start = time.process_time()
    power = np.log(uniform_filter1d(FastICA(4, random_state=0).fit_transform(X) ** 2, 15, axis=0))
    found = power > np.quantile(power, [0.1, 0.9], axis=0).mean(axis=0)
    return {"fit, s": time.process_time() - start, "smoothed error": error(found)}


if __name__ == "__main__":
    if sys.argv[1:] == ["--json"]:
        sys.exit(print(json.dumps(this_version())))
    rows = {"this version": this_version(), "FastICA and a threshold": peer()}
    rows["all silent"] = {"smoothed error": error(np.zeros_like(VOICES))}
    for folder in sys.argv[1:]:
        command, env = [sys.executable, __file__, "--json"], os.environ | {"PYTHONPATH": folder}
        rows[folder] = json.loads(subprocess.check_output(command, env=env))
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))
