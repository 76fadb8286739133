"""
What the prior over chains expects
==================================

The Markov Indian buffet process gives each chain a rate of switching on and, independently, a rate
of staying on. So a rare chain is rare because it seldom starts: once on, it lasts as long as a
common one.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rational import mibp

N_STEPS, ALPHA, GAMMA, DELTA = 300, 2, 10, 1
draws = [
    mibp.sample(N_STEPS, ALPHA, GAMMA, DELTA, method="sticks", return_rates=True, random_state=seed)
    for seed in range(400)
]

states, on_rate, _ = draws[0]
figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
ax.imshow(states.T, cmap="Greys", aspect="auto", interpolation="nearest")
ax.set_yticks(range(len(on_rate)), [f"{rate:.2g}" for rate in on_rate])
ax.set(xlabel="step", ylabel="on rate", title="One draw; black is on")
plt.show()

# %%
# Over all draws, a chain that has just come on for the first time stays on with probability
# gamma / (gamma + delta), whatever its on rate. The share of the time for which it is on does
# depend on that rate.
states, on_rate, stay_rate = (np.hstack(part) for part in zip(*draws, strict=True))
first = states.argmax(axis=0)
has_next = first + 1 < N_STEPS
stayed = states[np.minimum(first + 1, N_STEPS - 1), np.arange(len(first))]
share = mibp.stationary_share(on_rate, stay_rate)
bands = np.array_split(np.flatnonzero(has_next)[np.argsort(on_rate[has_next])], 8)
rates = [np.median(on_rate[band]) for band in bands]

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
left.axhline(GAMMA / (GAMMA + DELTA), color="0.6", linewidth=1)
left.plot(rates, [stayed[band].mean() for band in bands], "o-", label="stays on for another step")
left.plot(rates, [share[band].mean() for band in bands], "o-", label="long-run share of on steps")
left.set(xscale="log", xlabel="on rate", ylim=(0, 1))
left.legend(frameon=False)

# On average alpha chains are on at the first step, and alpha (1 + 1/2 + ... + 1/t) have been on by
# step t.
steps = np.arange(1, N_STEPS + 1)
right.plot(steps, ALPHA * np.cumsum(1 / steps), color="0.6", linewidth=4, label="expected so far")
right.plot(steps, np.maximum.accumulate(states).sum(axis=1) / len(draws), label="on so far")
right.plot(steps, states.sum(axis=1) / len(draws), label="on now")
right.set(xscale="log", xlabel="step", ylabel="chains", ylim=(0, None))
right.legend(frameon=False)
plt.show()

# %%
# A chain's own history moves its stay probability away from the prior's 10/11. A rare chain has
# little history, so it stays near the prior even if its only run lasted one step.
rare, busy = np.arange(100) == 50, np.arange(100) % 2 == 0
print(mibp.stay_probability(np.column_stack([rare, busy]), GAMMA, DELTA).round(2))
