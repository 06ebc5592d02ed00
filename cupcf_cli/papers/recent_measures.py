"""The baseline measures of recent similarity papers. docs/methods.md has the notation."""

from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import Number, Option, Range
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.tracing import pure
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.transforms import get_raw_ratings
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.knn.presets import create_measure_entry, register_measures
from cupcf_cli.models.registry import register_preset
from cupcf_cli.papers.cupcf import pearson, preference_difference, urp
from cupcf_cli.papers.side_measures import feature_cosine, moletrust
from cupcf_cli.similarity.classic import compute_msd, compute_msd_complement, jaccard
from cupcf_cli.similarity.functions import falling, ratio
from cupcf_cli.similarity.measure import get_measure, measure
from cupcf_cli.similarity.pairs import Pairs
from cupcf_cli.similarity.terms import CoRated


@measure("adjusted-cosine", needs_ratings=True, status="S", maximum=1)
def adjusted_cosine(p: Pairs) -> FloatArray:
    """Adjusted cosine, centred on the item means, as in CF4J.

    Σ_C (a − μ_i)(b − μ_i) / √(Σ_C (a − μ_i)² · Σ_C (b − μ_i)²)
    """
    return p.cosine(lambda r: r.rating - r.item.mean)


@measure("euclidean", needs_ratings=True, status="R", maximum=1)
def euclidean(p: Pairs) -> FloatArray:
    """Inverse Euclidean distance.

    1 / (1 + √Σ_C (a − b)²)
    """
    return 1 / (1 + np.sqrt(compute_msd(p) * p.count) / p.scale.star)


@measure("sigmoid-pearson", needs_ratings=True, status="R", maximum=1)
def sigmoid_pearson(p: Pairs) -> FloatArray:
    """PCC with sigmoid significance weighting.

    pearson · s(c/2)
    """
    return pearson(p) * (1 - falling(p.count / 2))


@measure("cjmsd", needs_ratings=True, status="S", maximum=1)
def cjmsd(p: Pairs) -> FloatArray:
    """JMSD times coverage, the fraction of the catalogue that only v rated, as in CF4J.

    (|I_v| − c)/items · jmsd
    """
    return (p.v.count - p.count) / p.train.catalogue_size * jaccard(p) * compute_msd_complement(p)


def _is_positive(ratings: FloatArray, scale: Scale) -> Array:
    return ratings > scale.mid + 1e-9 * scale.span


@pure
def _compute_singularities(train: TrainingSet) -> FloatArray:
    """Compute the singularity of each item's negative and positive ratings: 1 − the fraction of users who gave one."""
    positive_counts = train.sum_by_item(_is_positive(train.values, train.scale))
    return np.asarray(1 - np.column_stack([train.item.size - positive_counts, positive_counts]) / train.population)


@measure("singularities", needs_ratings=True, status="S", maximum=1)
def singularities(p: Pairs) -> FloatArray:
    """Agreement weighted by the singularity of the two ratings, as in CF4J.

    The mean, over the item sets with two, one and no positive ratings, of mean[(1 − d²) · s_a · s_b].
    d = (a − b)/span, a rating above mid is positive, and s = 1 − (the item's ratings of that polarity)/users.
    """

    def count_positives(r: CoRated) -> FloatArray:
        return 1.0 * _is_positive(r.a, r.scale) + _is_positive(r.b, r.scale)

    def compute_mean(positive_count: int) -> FloatArray:
        def compute_agreement(r: CoRated) -> FloatArray:
            s = r.item.of(_compute_singularities)
            weight = s[:, 0] ** (2 - positive_count) * s[:, 1] ** positive_count
            d = ratio(r.a - r.b, r.scale.span)
            return np.asarray((count_positives(r) == positive_count) * (1 - d**2) * weight)

        return ratio(p.sum(compute_agreement), p.sum(lambda r: 1.0 * (count_positives(r) == positive_count)))

    total = compute_mean(0) + compute_mean(1) + compute_mean(2)
    return total * (total > 1e-12) / 3


def _compute_triangle(distance: FloatArray, norm_sum: FloatArray) -> FloatArray:
    similarity = ratio(norm_sum - distance, norm_sum)
    return similarity * (similarity > 1e-9)


@measure("triangle", needs_ratings=True, status="R", maximum=1)
def triangle(p: Pairs) -> FloatArray:
    """Triangle similarity over co-rated items.

    1 − ‖a − b‖ / (‖a‖ + ‖b‖), over C
    """
    _, aa, bb = p.products(get_raw_ratings)
    return _compute_triangle(np.sqrt(compute_msd(p) * p.count), np.sqrt(aa) + np.sqrt(bb))


@measure("tmj", needs_ratings=True, status="R", maximum=1)
def tmj(p: Pairs) -> FloatArray:
    """Triangle multiplying Jaccard.

    triangle · jaccard
    """
    return triangle(p) * jaccard(p)


@measure("relevant-jaccard", status="R", maximum=1)
def relevant_jaccard(p: Pairs) -> FloatArray:
    """Relevant Jaccard, which favours neighbours with many items that u has not rated.

    1 / (1 + 1/c + x/(1 + x) + 1/(1 + y)), with x = |I_u| − c and y = |I_v| − c
    """
    x = p.u.count - p.count
    y = p.v.count - p.count
    return 1 / (1 + 1 / p.count + x / (1 + x) + 1 / (1 + y))


@measure("rjmsd", needs_ratings=True, status="X", maximum=1)
def rjmsd(p: Pairs) -> FloatArray:
    """Relevant Jaccard times 1 − MSD, on ratings normalised to [0, 1].

    relevant-jaccard · (1 − Σ_C ((a − b)/span)²/c)
    """
    return relevant_jaccard(p) * compute_msd_complement(p)


@pure
def _compute_squared_norms(train: TrainingSet) -> FloatArray:
    return train.sum_by_user(train.values**2)


@measure("itr", needs_ratings=True, status="R", needs_overlap=False, maximum=1)
def itr(p: Pairs) -> FloatArray:
    """Triangle similarity of the full profiles, with unrated items as zeros, times NHSM's user rating preference.

    [1 − ‖x − y‖ / (‖x‖ + ‖y‖)] · [1 − s(|μ_u − μ_v| · |σ_u − σ_v|)]
    """
    xx = p.u.of(_compute_squared_norms)
    yy = p.v.of(_compute_squared_norms)
    squared_distance = xx + yy - 2 * p.products(get_raw_ratings).xy
    distance = np.sqrt(squared_distance * (squared_distance > 1e-12 * (xx + yy)))
    return _compute_triangle(distance, np.sqrt(xx) + np.sqrt(yy)) * urp(p)


@measure("ipwr", needs_ratings=True, status="X")
def ipwr(
    p: Pairs,
    alpha: Annotated[
        float, Option(Number(0, 1), "Weight of the rating preference term", search_domain=Range(0, 1))
    ] = 0.5,
    beta: Annotated[float, Option(Number(0, 1), "Weight of the cosine term", search_domain=Range(0, 1))] = 0.5,
) -> FloatArray:
    """Rating preference similarity, plus a cosine of ratings weighted by the user mean minus the item mean.

    α · cos(|μ_u − μ_v| · |σ_u − σ_v|) + β · Σ_C xy / √(Σ_C x² · Σ_C y²), with x = a(μ_u − μ_i) and y = b(μ_v − μ_i)
    """
    preference = np.cos(preference_difference(p))
    return alpha * preference + beta * p.cosine(lambda r: r.rating * (r.user.mean - r.item.mean))


@measure("tversky", status="R", maximum=1)
def tversky(
    p: Pairs,
    alpha: Annotated[
        float, Option(Number(0, 1e6), "Weight of the items that only u rated", search_domain=Range(0, 2))
    ] = 0.5,
    beta: Annotated[
        float, Option(Number(0, 1e6), "Weight of the items that only v rated", search_domain=Range(0, 2))
    ] = 0.5,
) -> FloatArray:
    """Tversky's index. The defaults give Dice's coefficient, and 1 and 1 give Jaccard.

    c / (c + α(|I_u| − c) + β(|I_v| − c))
    """
    return ratio(p.count, p.count + alpha * (p.u.count - p.count) + beta * (p.v.count - p.count))


register_measures(__name__, list(globals().values()))
register_preset(__name__, create_measure_entry(get_measure(feature_cosine)))
register_preset(__name__, create_measure_entry(get_measure(moletrust), k=None))  # Every trusted rater votes.
