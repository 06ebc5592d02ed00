"""The classic similarity measures. papers/ has those of the reproduced papers, and docs/methods.md the notation."""

from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import Number, OneOf, Option, Range
from cupcf_cli.data.tracing import pure
from cupcf_cli.data.training_set import Rated
from cupcf_cli.data.transforms import get_raw_ratings, subtract_baseline, subtract_user_mean
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.similarity.functions import compute_cosine, ratio
from cupcf_cli.similarity.measure import measure
from cupcf_cli.similarity.pairs import Pairs

BM25_K = 1.2
BM25_B = 0.75
WEIGHTINGS = "none", "tf-idf", "bm25"


@measure("cos", needs_ratings=True, status="S", maximum=1)
def cos(p: Pairs) -> FloatArray:
    """Cosine similarity over co-rated items.

    Σ_C ab / √(Σ_C a² · Σ_C b²)
    """
    return p.cosine(get_raw_ratings)


@measure("jaccard", status="S", maximum=1)
def jaccard(p: Pairs) -> FloatArray:
    """Jaccard index of the two users' rated items.

    c / |I_u ∪ I_v|
    """
    return ratio(p.count, p.u.count + p.v.count - p.count)


def compute_msd(p: Pairs) -> FloatArray:
    """Compute the mean squared difference: the mean of (a − b)² over the co-rated items."""
    return p.sum(lambda r: (r.a - r.b) ** 2) / p.count


def compute_msd_complement(p: Pairs) -> FloatArray:
    """Compute 1 minus the mean squared difference of ratings normalised to [0, 1]."""
    complement = 1 - ratio(compute_msd(p), p.scale.span**2)
    return complement * (complement > 1e-12)


@measure("msd", needs_ratings=True, status="S", maximum=1)
def msd(p: Pairs) -> FloatArray:
    """Inverse mean squared difference (MSD), as in Surprise.

    1 / (1 + Σ_C (a − b)²/c)
    """
    return 1 / (1 + compute_msd(p) / p.scale.star**2)


@measure("jmsd", needs_ratings=True, status="R", maximum=1)
def jmsd(p: Pairs) -> FloatArray:
    """Jaccard times 1 − MSD, on ratings normalised to [0, 1].

    jaccard · (1 − Σ_C ((a − b)/span)²/c)
    """
    return jaccard(p) * compute_msd_complement(p)


@measure("pearson-corated", needs_ratings=True, status="S", maximum=1)
def pearson_corated(p: Pairs) -> FloatArray:
    """Pearson correlation (PCC) centred on the means of the co-rated items, as in Surprise.

    (cΣab − ΣaΣb) / √((cΣa² − (Σa)²)(cΣb² − (Σb)²)), all sums over C
    """
    ab, aa, bb = p.products(get_raw_ratings)
    a = p.sum(lambda r: r.a)
    b = p.sum(lambda r: r.b)
    c = p.count
    variance_a = c * aa - a * a  # Both variances and the covariance are scaled by c².
    variance_b = c * bb - b * b
    is_defined = (variance_a > 1e-12 * c * aa) & (variance_b > 1e-12 * c * bb)
    return compute_cosine((c * ab - a * b) * is_defined, variance_a * is_defined, variance_b)


@measure("centred-cosine", needs_ratings=True, status="S", maximum=1)
def centered_cosine(p: Pairs) -> FloatArray:
    """Cosine of the full mean-centred profiles. Unlike PCC, it is small when there are few co-rated items.

    Σ_C (a − μ_u)(b − μ_v) / (σ_u √|I_u| · σ_v √|I_v|)
    """
    xx = np.broadcast_to(p.u.count * p.u.std**2, p.shape)
    yy = np.broadcast_to(p.v.count * p.v.std**2, p.shape)
    return compute_cosine(p.products(subtract_user_mean).xy, xx, yy)


@measure("residual", needs_ratings=True, status="S", maximum=1)
def residual_cosine(p: Pairs) -> FloatArray:
    """Cosine of the residuals from the baseline of user and item biases.

    Σ_C xy / √(Σ_C x² · Σ_C y²), where x = a − bias(u, i) and y = b − bias(v, i)
    """
    return p.cosine(subtract_baseline)


@pure
def _weight_ratings(r: Rated, weighting: str) -> FloatArray:
    """Apply a term weighting of information retrieval, with users as documents and items as terms."""
    if weighting == "none":
        return r.rating
    idf = np.log(1 + r.train.rater_count / (1 + r.item.count))
    if weighting == "tf-idf":
        return r.rating * idf
    relative_length = r.user.count / (r.train.item.size.sum() / r.train.rater_count)
    # Dividing by the largest rating makes the saturation independent of the rating unit.
    tf = abs(r.rating) / max(abs(r.scale.low), abs(r.scale.high))
    saturation = tf + BM25_K * (1 - BM25_B + BM25_B * relative_length)
    return np.asarray(np.sign(r.rating) * idf * tf * (BM25_K + 1) / saturation)


@pure
def _normalize_profiles(r: Rated, weighting: str, exponent: float) -> FloatArray:
    x = _weight_ratings(r, weighting)
    norms = r.train.sum_by_user(x * x) ** exponent
    return ratio(x, norms.take(r.train.users))


@measure("cosine", is_product=True, status="S")
def cosine(
    p: Pairs,
    alpha: Annotated[
        float,
        Option(
            Number(0, 1), "Exponent of u's squared norm; 0.5 is the symmetric cosine", search_domain=Range(0.1, 0.9)
        ),
    ] = 0.5,
    weighting: Annotated[str, Option(OneOf(*WEIGHTINGS), "none, tf-idf or bm25", search_domain=WEIGHTINGS)] = "none",
) -> FloatArray:
    """Cosine of the full profiles, with unrated items as zeros. It also supports implicit feedback.

    x·y / ((Σx²)^α · (Σy²)^(1−α)), which on implicit data is c / √(|I_u| · |I_v|)
    tf-idf multiplies each rating by log(1 + users / (1 + k_i)); bm25 also saturates it, with k = 1.2 and b = 0.75.
    """
    return p.dot(
        lambda r: _normalize_profiles(r, weighting, alpha),
        lambda r: _normalize_profiles(r, weighting, 1 - alpha),
    )
