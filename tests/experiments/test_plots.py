"""The picture of learning curves."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from sklearn_rational import RationalCategorizer
from sklearn_rational import experiments as ex
from sklearn_rational.plot import CategoryLearningDisplay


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
