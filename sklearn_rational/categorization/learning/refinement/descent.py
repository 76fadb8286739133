"""Minibatch descent on one replica's label loss, under a prior that favours few features.

The effect of a term on a cluster is the product of three parameters: the term's own weight, the
cluster's attention to the term's group, and the group's relevance to all clusters. Each has a
normal prior. Minimising over such a product is a concave group penalty (Hoff 2017), under which
attentions and relevances that do not pay go to zero.

For a number, the weight of a knot is the rise from the knot before it, and the first knot holds
the slope of a straight line; so order is built in. Effects are centred on the rows' mean, so a
cell that is not known adds nothing. In the table, a group's first value has no effect.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_rational._compile import inlined, kernel
from sklearn_rational._typing import FloatArray, IntArray
from sklearn_rational.categorization.inference.simd import WIDTH, broadcast, load, store, total
from sklearn_rational.categorization.learning.refinement.scoring import label_gradient, score_row
from sklearn_rational.categorization.learning.refinement.terms import NUMBER, Terms

VALUE, MOMENTUM, SQUARE = range(3)  # the layers of a parameter's array, as Adam needs them
MOMENTUM_RATE, SQUARE_RATE, EPSILON = 0.2, 0.02, 1e-5
NORMAL = 1e-12  # keeps dying parameters from becoming subnormal, which is slow
LEAST_RELEVANCE = 0.02  # lets a feature come back


class Geometry(NamedTuple):
    """How the parameters make the table."""

    kinds: IntArray  # (n_groups,)
    starts: IntArray  # (n_groups + 1,)
    shares: FloatArray  # (n_terms,) each term's share of its group's observed cells
    spans: FloatArray  # (n_terms,) from the knot before, in standard deviations
    scales: FloatArray  # (n_terms,) the effect of a unit of weight


class Parameters(NamedTuple):
    """One replica while it is trained. All arrays are float32."""

    weights: FloatArray  # (3, n_terms, n_clusters)
    attention: FloatArray  # (3, n_groups, n_clusters)
    relevance: FloatArray  # (3, n_groups)
    centre: FloatArray  # (n_terms, n_clusters) the table when all weights are 0
    table: FloatArray
    gradient: FloatArray  # of the loss by the table
    average: FloatArray  # of the recent tables; this is the result


class Rates(NamedTuple):
    """The sizes of the steps."""

    weights: float
    attention: float
    relevance: float
    averaging: float


@inlined
def _build_table(geometry: Geometry, parameters: Parameters, averaging: Any) -> None:
    kinds, starts, shares, spans, scales = geometry
    weights, attention, relevance, centre, table, _, average = parameters
    zero = broadcast(table, 0)
    for k in range(0, table.shape[1], WIDTH):
        constant = load(weights, (VALUE, 0, k))
        for g in range(len(kinds)):
            first, mean = np.uint64(starts[g]), zero
            gate = load(attention, (VALUE, g, k)) * relevance[VALUE, g]
            effect = base = zero
            for t in range(first + np.uint64(1), np.uint64(starts[g + 1])):
                own = load(weights, (VALUE, t, k)) * scales[t] * gate
                if t == first + np.uint64(1):
                    base = own
                elif kinds[g] == NUMBER:
                    effect += own + base * spans[t]
                else:
                    effect = own - base
                store(table, (t, k), effect)
                mean += effect * shares[t]
            store(table, (first, k), mean + load(weights, (VALUE, first, k)) * scales[first] * gate)
            constant -= mean
        store(table, (0, k), constant)
    for t in range(len(table)):
        for k in range(0, table.shape[1], WIDTH):
            now, before = load(table, (t, k)) + load(centre, (t, k)), load(average, (t, k))
            store(table, (t, k), now)
            store(average, (t, k), before + (now - before) * averaging)


@inlined
def _adam(array: FloatArray, t: Any, k: int, gradient: Any, rate: float, memory: float) -> None:
    momentum, square = load(array, (MOMENTUM, t, k)), load(array, (SQUARE, t, k))
    momentum += (gradient - momentum) * MOMENTUM_RATE + NORMAL
    square += (gradient * gradient - square) * memory + NORMAL * NORMAL
    store(array, (MOMENTUM, t, k), momentum)
    store(array, (SQUARE, t, k), square)
    step = momentum * rate / (math.sqrt(square) + EPSILON)
    store(array, (VALUE, t, k), load(array, (VALUE, t, k)) - step)


@inlined
def _take_step(
    geometry: Geometry, parameters: Parameters, penalties: FloatArray, rates: Rates, memory: Any
) -> None:
    """Carry the table's gradient back to the parameters, move them, and clear the gradient."""
    kinds, starts, shares, spans, scales = geometry
    weights, attention, relevance, _, _, gradient, _ = parameters
    zero = broadcast(gradient, 0)
    for g in range(len(kinds)):
        first, penalty, by_relevance = starts[g], penalties[0, g], zero
        for k in range(0, gradient.shape[1], WIDTH):
            attended = load(attention, (VALUE, g, k))
            gate, by_gate = attended * relevance[VALUE, g], zero
            observed = load(gradient, (0, k)) - load(gradient, (first, k))
            above = by_line = zero
            for signed in range(starts[g + 1] - 1, first - 1, -1):
                t = np.uint64(signed)
                slope = load(gradient, (t, k)) - observed * shares[t]
                store(gradient, (t, k), zero)
                if signed > first + 1:
                    above += slope
                    by_line += above * spans[t]
                    slope = above if kinds[g] == NUMBER else slope
                elif signed > first:
                    slope = by_line if kinds[g] == NUMBER else zero - above
                weight, slope = load(weights, (VALUE, t, k)), slope * scales[t]
                by_gate += slope * weight
                _adam(weights, t, k, slope * gate + weight * penalty, rates.weights, memory)
            by_relevance += by_gate * attended
            by_attention = by_gate * relevance[VALUE, g] + attended * penalty
            _adam(attention, g, k, by_attention, rates.attention, memory)
        pull = total(by_relevance) + penalties[1, g] * relevance[VALUE, g]
        relevance[MOMENTUM, g] += (pull - relevance[MOMENTUM, g]) * MOMENTUM_RATE
        relevance[SQUARE, g] += (pull * pull - relevance[SQUARE, g]) * memory
        step = relevance[MOMENTUM, g] / (math.sqrt(relevance[SQUARE, g]) + EPSILON)
        moved = relevance[VALUE, g] - rates.relevance * step
        relevance[VALUE, g] = moved if moved > LEAST_RELEVANCE else LEAST_RELEVANCE
    for k in range(0, gradient.shape[1], WIDTH):
        _adam(weights, np.uint64(0), k, load(gradient, (0, k)), rates.weights, memory)
        store(gradient, (0, k), zero)


@kernel
def descend(
    geometry: Geometry,
    parameters: Parameters,
    penalties: FloatArray,
    rates: Rates,
    classes: FloatArray,
    masks: FloatArray,
    terms: Terms,
    labels: IntArray,
    order: IntArray,
    start: int,
    stop: int,
    scores: FloatArray,
) -> None:
    """Take steps ``start`` to ``stop``, of ``len(scores)`` rows each, going round ``order``.

    ``penalties`` is (2, n_groups): the precision of weights and attentions, and of relevances,
    for each row. A row of ``masks`` is added to the scores, which hides some clusters (dropout).
    """
    (starts, ids, sizes), gradient = terms, parameters.gradient
    batch_size, moving = len(scores), np.empty((2, len(scores)), np.int64)
    part = np.float32(1 / batch_size)
    for step in range(start, stop):
        averaging = 1 / (step + 1) if rates.averaging * (step + 1) < 1 else rates.averaging
        _build_table(geometry, parameters, np.float32(averaging))
        place, mask = step * batch_size % len(order), step * (batch_size + 1) % len(masks)
        # Three loops, so that the processor can work on several rows at once.
        for j in range(batch_size):
            moving[0, j] = order[place]
            score_row(parameters.table, terms, order[place], scores, j)
            for k in range(0, len(classes), WIDTH):
                store(scores, (j, k), load(scores, (j, k)) + load(masks, (mask, k)))
            place = place + 1 if place + 1 < len(order) else 0
            mask = mask + 1 if mask + 1 < len(masks) else 0
        n_moving = 0
        for j in range(batch_size):
            moving[1, n_moving] = j
            n_moving += label_gradient(scores, j, classes, labels[moving[0, j]], 0, len(classes))
        for n in range(n_moving):
            j = moving[1, n]
            first, end = np.uint64(starts[moving[0, j]]), np.uint64(starts[moving[0, j] + 1])
            for k in range(0, len(classes), WIDTH):
                slope = load(scores, (j, k)) * part
                store(gradient, (0, k), load(gradient, (0, k)) + slope)
                for p in range(first, end):
                    store(gradient, (ids[p], k), load(gradient, (ids[p], k)) + slope * sizes[p])
        memory = 1 / (step + 1) if SQUARE_RATE * (step + 1) < 1 else SQUARE_RATE
        _take_step(geometry, parameters, penalties, rates, np.float32(memory))
