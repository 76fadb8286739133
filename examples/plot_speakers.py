"""
Speakers from a mix
===================

Several microphones each hear every speaker. With ``likelihood="ica"`` a chain gates a source whose
amplitude changes every step, so the model finds how many speakers there are, who talks when, and
what each one says.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rational import InfiniteFactorialHMM
from sklearn_rational.datasets import make_cocktail_party
from sklearn_rational.plot import ChainsDisplay, ChainWeightsDisplay

X, voices = make_cocktail_party(n_steps=1000, n_microphones=6, n_speakers=3, random_state=1)
model = InfiniteFactorialHMM(likelihood="ica", output="proba", random_state=0).fit(X)
ChainsDisplay.from_estimator(model, X, channels=[0, 1])
plt.show()

# %%
# The weights say how loud each speaker is at each microphone.
ChainWeightsDisplay.from_estimator(model)
plt.show()

# %%
# The separated sources match the true voices, up to their order and scale.
separated = model.sources(X)
figure, axes = plt.subplots(3, 2, figsize=(10, 4.5), sharex=True, layout="constrained")
for speaker, (voice, (left, right)) in enumerate(zip(voices.T, axes, strict=True)):
    correlations = np.corrcoef(voice, separated.T)[0, 1:]
    chain = correlations.argmax()
    left.plot(voice, color="0.4", linewidth=0.6)
    left.set_title(f"speaker {speaker}")
    right.plot(separated[:, chain], color=f"C{chain}", linewidth=0.6)
    right.set_title(f"chain {chain}, correlation {correlations[chain]:.2f}")
plt.show()
