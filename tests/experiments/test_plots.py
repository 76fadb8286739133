"""The pictures of learning curves and of a comparison of models."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from sklearn_rational import RationalCategorizer
from sklearn_rational import experiments as ex
from sklearn_rational.plot import CategoryLearningDisplay, ModelComparisonDisplay


def test_panels_hold_the_model_and_any_human_curve():
    designs = [ex.five_four(), *map(ex.shepard_hovland_jenkins, (1, 2, 6))]
    model = RationalCategorizer(0.3, 0.5, 0.1, inference="local_map", random_state=0)
    display = CategoryLearningDisplay.from_estimator(model, designs, exponent=2, n_learners=10)
    assert [len(ax.lines) for ax in display.figure_.axes] == [1, 2, 2, 2]
    ours, people = (line.get_ydata() for line in display.axes_[3].lines)
    expected = ex.simulate(designs[3], 0.3, 0.5, 0.1, 2, n_learners=10, random_state=0).compare()
    np.testing.assert_allclose([ours, people], [expected["model"], expected["error"]])
    with pytest.raises(ValueError, match="4 panels"):
        display.plot(ax=display.axes_[0])
    plt.close(display.figure_)


def test_a_comparison_shows_each_participant_and_the_curves():
    design = ex.smith_minda("small", 3)
    trials = ex.simulate(design, n_learners=3, random_state=0).trials()
    models = {"_$a$": {"coupling": 0.5}, "b": {"coupling": 0.01}}
    comparison = ex.fit_participants(design, trials, models, beta=1, beta_label=1)
    display = ModelComparisonDisplay.from_comparison(comparison)
    display.figure_.canvas.draw()
    criteria, curves = display.axes_
    gaps = [line.get_ydata() for line in criteria.lines]
    np.testing.assert_array_equal(np.ravel(gaps), comparison.table["delta_bic"])
    wrong = (trials["response"] != trials["label"]).reshape(3, 12, 14).mean(axis=(0, 2))
    np.testing.assert_allclose(curves.lines[-1].get_ydata(), wrong)
    assert curves.get_legend().get_texts()[0].get_text() == r"_\$a\$"
    plt.close(display.figure_)
