"""The classic experiments, with the stimuli and human results that their papers print."""

from typing import Any

import numpy as np

from sklearn_rational.experiments._design import Block, Design

MEDIN_SCHAFFER = (
    "Medin, D. L., & Schaffer, M. M. (1978). Context theory of classification learning. "
    "Psychological Review, 85, 207-238."
)
SANBORN = (
    "Sanborn, A. N., Griffiths, T. L., & Navarro, D. J. (2010). Rational approximations to "
    "rational models: Alternative algorithms for category learning. Psychological Review, 117, "
    "1144-1167."
)
SHEPARD = (
    "Shepard, R. N., Hovland, C. I., & Jenkins, H. M. (1961). Learning and memorization of "
    "classifications. Psychological Monographs, 75(13), 1-42."
)
NOSOFSKY_1994 = (
    "Nosofsky, R. M., Gluck, M. A., Palmeri, T. J., McKinley, S. C., & Glauthier, P. (1994). "
    "Comparing models of rule-based classification learning. Memory & Cognition, 22, 352-369."
)
SMITH_MINDA = (
    "Smith, J. D., & Minda, J. P. (1998). Prototypes in the mist: The early epochs of category "
    "learning. Journal of Experimental Psychology: Learning, Memory, and Cognition, 24, 1411-1436."
)
NOSOFSKY_1988 = (
    "Nosofsky, R. M. (1988). Similarity, frequency, and category representations. Journal of "
    "Experimental Psychology: Learning, Memory, and Cognition, 14, 54-65."
)
CATLEARN = "The figures are as given in the R package catlearn."

# The labels of 000, 001, ..., 111, and the errors in a thousand in each block.
SIX_TYPES = {
    1: ("AAAABBBB", (211, 25, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)),
    2: ("AABBBBAA", (378, 156, 83, 56, 31, 27, 28, 16, 16, 8, 0, 2, 5, 3, 2, 0)),
    3: ("AAABBABB", (459, 286, 223, 145, 81, 78, 63, 33, 23, 16, 19, 9, 8, 13, 9, 13)),
    4: ("AAABABBB", (422, 295, 222, 172, 148, 109, 89, 63, 25, 31, 19, 25, 5, 0, 0, 0)),
    5: ("AAABBBBA", (472, 331, 230, 139, 106, 81, 67, 78, 48, 45, 50, 36, 31, 27, 16, 14)),
    6: (
        "ABBABAAB",
        (498, 341, 284, 245, 217, 192, 192, 177, 172, 128, 139, 117, 103, 98, 106, 106),
    ),
}
# The stimuli in order, and how many people split them on one of the first or last two features.
ORDERS = {
    "front": (
        "1111 1101 0010 0000 0011 0001 1110 1100 0111 1010 1000 0101 0110 1011 1001 0100",
        (11, 9),
    ),
    "end": (
        "0100 0000 1111 1011 0011 0111 1000 1100 1010 0001 0101 1110 1001 0010 0110 1101",
        (6, 14),
    ),
}
# The members of A and of B.
STRUCTURES = {
    "exceptions": (
        "000000 100000 010000 001000 000010 000001 111101",
        "111111 011111 101111 110111 111011 111110 000100",
    ),
    "separable": (
        "000000 010000 100000 000101 100001 001010 011000",
        "111111 111101 110111 101110 011110 101011 010111",
    ),
    "small": ("0000 0100 0001 1011", "1111 1010 0111 1000"),
}
COLOURS = (
    (-2.543, 0.943, -1.092, 1.558, -2.258, 0.194, 2.806, -1.177, 1.543, -2.775, 0.528, 1.709),
    (2.641, 4.341, 1.848, 2.902, 0.43, 0.572, 0.202, -1.038, -1.04, -3.149, -3.766, -3.773),
)
# The position of the frequent colour, and the responses of category 2 in a thousand.
FREQUENCIES = {
    "B": ((), (318, 877, 487, 887, 175, 663, 870, 162, 628, 97, 143, 272)),
    "E2": ((1,), (296, 974, 540, 933, 114, 672, 819, 116, 591, 50, 103, 223)),
    "E7": ((6,), (308, 853, 445, 897, 160, 616, 961, 131, 655, 66, 146, 267)),
}


def _choose(options: dict[Any, Any], key: Any, name: str) -> Any:
    if key not in list(options):
        raise ValueError(f"{name} must be one of {list(options)}; got {key!r}.")
    return options[key]


def _with_transfer(
    groups: dict[str | None, dict[str, float]], measure: str, n_blocks: int, name: str
) -> Design:
    """Training and then a test, from each label's stimuli with their results towards A."""
    stimuli = [stimulus for group in groups.values() for stimulus in group]
    labels = [label for label, group in groups.items() for _ in group]
    results = [result for group in groups.values() for result in group.values()]
    human = {"block": n_blocks + 1, "stimulus": range(len(stimuli)), "label": "A", measure: results}
    return Design(stimuli, labels, n_blocks, human=human, name=name, citation=MEDIN_SCHAFFER)


def medin_schaffer(n_blocks: int = 10) -> Design:
    """Medin and Schaffer's (1978) experiment 1: six training items and six transfer items.

    Parameters
    ----------
    n_blocks : int, default=10
        The training blocks before the test. Sanborn, Griffiths and Navarro (2010) use 1 and 10.

    Returns
    -------
    design : Design
        Its human results are the ratings towards category A in the test.

    Examples
    --------
    >>> from sklearn_rational.experiments import medin_schaffer
    >>> medin_schaffer()
    <Design 'Medin and Schaffer 1': 12 stimuli, 11 blocks, 72 trials>
    """
    ratings = {
        "A": {"1111": 4.8, "0101": 4.8, "1010": 4.6},
        "B": {"1011": 2.5, "0100": 2.1, "0000": 1.8},
        None: {"1101": 4.4, "0111": 4.3, "0001": 3.8, "1110": 3.6, "1000": 3.5, "0010": 3.0},
    }
    return _with_transfer(ratings, "rating", n_blocks, "Medin and Schaffer 1")


def five_four(n_blocks: int = 10) -> Design:
    """The 5-4 structure of Medin and Schaffer's (1978) experiment 2, with seven transfer items.

    Parameters
    ----------
    n_blocks : int, default=10
        The training blocks before the test. The default is this package's choice.

    Returns
    -------
    design : Design
        Its human results are the shares of A responses in the test, each of 32 observations.

    Examples
    --------
    >>> from sklearn_rational.experiments import five_four
    >>> five_four().human["probability"][:2]
    array([0.78, 0.88])
    """
    shares = {
        "A": {"1110": 0.78, "1010": 0.88, "1011": 0.81, "1101": 0.88, "0111": 0.81},
        "B": {"1100": 0.16, "0110": 0.16, "0001": 0.12, "0000": 0.03},
        None: {"1001": 0.59, "1000": 0.31, "1111": 0.94, "0010": 0.34}
        | {"0101": 0.5, "0011": 0.62, "0100": 0.16},
    }
    return _with_transfer(shares, "probability", n_blocks, "5-4")


def anderson_matessa(order: str) -> Design:
    """Anderson and Matessa's 16 unlabelled stimuli, in one of two fixed orders.

    Parameters
    ----------
    order : {"front", "end"}
        The front-anchored order stresses the first two features, the end-anchored the last two.

    Returns
    -------
    design : Design
        Its human results count the participants who sorted by either pair of features. See
        :func:`feature_splits` and :func:`order_effect` for the model's.

    Examples
    --------
    >>> from sklearn_rational.experiments import anderson_matessa
    >>> anderson_matessa("end").human
    split_on            n_participants
    first two features  6
    last two features   14
    """
    stimuli, counts = _choose(ORDERS, order, "order")
    return Design(
        stimuli.split(),
        blocks=[Block(range(16), shuffle=False)],
        human={"split_on": ["first two features", "last two features"], "n_participants": counts},
        name=f"{order.capitalize()}-anchored",
        citation=f"After Anderson (1990), as given in {SANBORN}",
    )


def shepard_hovland_jenkins(kind: int) -> Design:
    """A type of Shepard, Hovland and Jenkins (1961), as run by Nosofsky and others (1994).

    There are 16 blocks that hold each of the eight stimuli twice. The first is two runs of eight.

    Parameters
    ----------
    kind : int
        The type, from 1 to 6.

    Returns
    -------
    design : Design
        Its human results are the errors in each block.

    Examples
    --------
    >>> from sklearn_rational.experiments import shepard_hovland_jenkins
    >>> shepard_hovland_jenkins(4)
    <Design 'Type IV': 8 stimuli, 16 blocks, 256 trials>
    """
    labels, errors = _choose(SIX_TYPES, kind, "kind")
    return Design(
        [f"{number:03b}" for number in range(8)],
        labels,
        [Block(range(8), runs=2)] + [Block([*range(8)] * 2)] * 15,
        human={"block": range(1, 17), "error": np.divide(errors, 1000)},
        name=f"Type {['I', 'II', 'III', 'IV', 'V', 'VI'][int(kind) - 1]}",
        citation=f"{SHEPARD} {NOSOFSKY_1994} {CATLEARN}",
    )


def smith_minda(structure: str = "exceptions", n_segments: int = 10) -> Design:
    """A category structure of Smith and Minda (1998), in segments of 56 trials.

    Parameters
    ----------
    structure : {"exceptions", "separable", "small"}, default="exceptions"
        The first two have six features and come from experiments 1 and 2: one is not linearly
        separable and the other is. ``"small"`` has four features and comes from experiment 3.
        In all but ``"separable"``, the last stimulus of each category is its exception.
    n_segments : int, default=10
        The number of blocks. Each is 56 trials, in shuffled runs of all the stimuli.

    Returns
    -------
    design : Design
        It has no human results.

    Examples
    --------
    >>> from sklearn_rational.experiments import smith_minda
    >>> smith_minda()
    <Design 'Smith and Minda, exceptions': 14 stimuli, 10 blocks, 560 trials>
    """
    a, b = (members.split() for members in _choose(STRUCTURES, structure, "structure"))
    segment = Block(range(len(a + b)), runs=56 // len(a + b))
    labels, name = "A" * len(a) + "B" * len(b), f"Smith and Minda, {structure}"
    return Design(a + b, labels, [segment] * n_segments, name=name, citation=SMITH_MINDA)


def nosofsky_1988(condition: str = "B") -> Design:
    """Nosofsky's (1988) experiment 1: twelve colours with two continuous features.

    Each of three blocks shows every colour four times. Position ``i`` is the paper's colour
    ``i + 1``.

    Parameters
    ----------
    condition : {"B", "E2", "E7"}, default="B"
        In E2 and E7, colour 2 or 7 is shown 19 times in a block, which makes 63 trials.

    Returns
    -------
    design : Design
        Its human results are each colour's share of category 2 responses, over all of training.

    Examples
    --------
    >>> from sklearn_rational.experiments import nosofsky_1988
    >>> nosofsky_1988("E7")
    <Design 'Nosofsky 1988, E7': 12 stimuli, 3 blocks, 189 trials>
    """
    frequent, responses = _choose(FREQUENCIES, condition, "condition")
    return Design(
        np.transpose(COLOURS),
        [1, 2, 2, 2, 1, 2, 2, 1, 2, 1, 1, 1],
        [Block([*range(12)] * 4 + [*frequent] * 15)] * 3,
        human={"stimulus": range(12), "label": 2, "probability": np.divide(responses, 1000)},
        name=f"Nosofsky 1988, {condition}",
        citation=f"{NOSOFSKY_1988} {CATLEARN}",
    )
