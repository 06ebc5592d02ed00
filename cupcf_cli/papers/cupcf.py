"""CUPCF, equation by equation.

M. Khalaji and N. Mohammadnejad, "CUPCF: Combining Users Preferences in Collaborative Filtering for Better
Recommendation", 2019, doi:10.1007/s42452-019-1071-6.

A function of `p` returns a value for each pair of users u and v. A function of `r` returns one for each co-rated
item, where `r.a` is u's rating and `r.b` is v's. `falling(x)` is the paper's 1 − 1/(1 + exp(−|x|)).
Its constants assume five stars, so differences are in units of `scale.star`, which is 1 on MovieLens.
"""

from typing import NamedTuple

from cupcf_cli.data.transforms import subtract_user_mean
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.models.ensemble.blend import Blend
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.presets import register_measures
from cupcf_cli.models.registry import RegistryEntry, register_preset
from cupcf_cli.similarity.functions import falling
from cupcf_cli.similarity.measure import get_measure, measure
from cupcf_cli.similarity.pairs import Pairs
from cupcf_cli.similarity.terms import CoRated

# The two similarities, Eq. 1-10.


@measure("nhsm", needs_ratings=True, status="S", maximum=1)
def nhsm(p: Pairs) -> FloatArray:
    """The new heuristic similarity model (NHSM) of Liu et al. (CUPCF, Eq. 1-9).

    PSS · c/(|I_u||I_v|) · [1 − s(|μ_u − μ_v| · |σ_u − σ_v|)], where
    PSS = Σ_C [1 − s(|a − b|)] · s(|a − mid| · |b − mid|) · [1 − s(|(a + b)/2 − μ_i|)]
    """
    return jpss(p) * urp(p)  # Eq. 1


def jpss(p: Pairs) -> FloatArray:
    """Eq. 2. Eq. 4 is for one item, so it is summed over the co-rated items, as in Liu et al."""
    return p.sum(pss) * modified_jaccard(p)


def modified_jaccard(p: Pairs) -> FloatArray:
    """Eq. 3: |I_u ∩ I_v| / (|I_u| · |I_v|)."""
    return p.count / (p.u.count * p.v.count)


def pss(r: CoRated) -> FloatArray:
    """Eq. 4."""
    return proximity(r) * significance(r) * singularity(r)


def proximity(r: CoRated) -> FloatArray:
    """Eq. 5: high when the two ratings are close."""
    return falling((r.a - r.b) / r.scale.star)


def significance(r: CoRated) -> FloatArray:
    """Eq. 6: high when both are far from the midpoint of the scale, the paper's r_med."""
    return 1 - falling((r.a - r.scale.mid) * (r.b - r.scale.mid) / r.scale.star**2)


def singularity(r: CoRated) -> FloatArray:
    """Eq. 7: high when their mean is close to the item's mean."""
    return falling(((r.a + r.b) * 0.5 - r.item.mean) / r.scale.star)


def urp(p: Pairs) -> FloatArray:
    """Eq. 8, the user rating preference: high when two users have similar means or standard deviations."""
    return falling(preference_difference(p))


def preference_difference(p: Pairs) -> FloatArray:
    """(μ_u − μ_v)(σ_u − σ_v) of Eq. 8. `std` is Eq. 9, over all of a user's ratings."""
    return (p.u.mean - p.v.mean) * (p.u.std / p.scale.star**2 - p.v.std / p.scale.star**2)


@measure("pearson", needs_ratings=True, status="S", maximum=1)
def pearson(p: Pairs) -> FloatArray:
    """Pearson correlation (PCC), centred on the means of the full profiles (CUPCF, Eq. 10).

    Σ_C (a − μ_u)(b − μ_v) / √(Σ_C (a − μ_u)² · Σ_C (b − μ_v)²)
    """
    return p.cosine(subtract_user_mean)


# The predictions, Eq. 11-13.
#
# Eq. 11 and 12 are both Resnick's formula, the predictor `centred`: μ_u + Σ sim(u, v) · (r_vi − μ_v) / Σ |sim(u, v)|.
# The sum is over those of u's 300 nearest neighbours who rated the item. If there are none, the prediction is μ_u.
# The paper does not say whether the 300 are selected once for each user. We assume so, which is `select="global"`.

NHSM_PREDICT = Neighbours(measure=get_measure(nhsm), k=300, select="global", predictor="centred")
PEARSON_PREDICT = Neighbours(measure=get_measure(pearson), k=300, select="global", predictor="centred")

CUP_PREDICT = Blend(members=(NamedMethod("nhsm", NHSM_PREDICT), NamedMethod("pearson", PEARSON_PREDICT)))
"""Eq. 13: the mean of the two, each clipped to the scale."""

_DESCRIPTION = (
    "The mean of the user-based NHSM and PCC predictions (CUPCF, Eq. 13).\n\n(nhsm + pearson) / 2, with select=global"
)
register_preset(__name__, RegistryEntry("cupcf", CUP_PREDICT, _DESCRIPTION, "S"))
register_measures(__name__, [pearson, nhsm])


# The evaluation, Eq. 14-17. Eq. 14 is the usual MAE. The others are ratios, given here as each user's numerator and
# denominator. The metrics compute the counts from each user's Top-N test items.


class ConfusionMatrix(NamedTuple):
    """Table 5, for each user. An item is relevant if its rating reaches T, and recommended if its prediction does."""

    a: Array
    """True negatives: neither relevant nor recommended."""
    b: Array
    """False positives: recommended, but not relevant."""
    c: Array
    """False negatives: relevant, but not recommended."""
    d: Array
    """True positives: relevant and recommended."""


def accuracy(counts: ConfusionMatrix) -> tuple[Array, Array]:
    """Eq. 15."""
    a, b, c, d = counts
    return a + d, a + b + c + d


def precision(counts: ConfusionMatrix) -> tuple[Array, Array]:
    """Eq. 16."""
    return counts.d, counts.b + counts.d


def recall(counts: ConfusionMatrix) -> tuple[Array, Array]:
    """Eq. 17."""
    return counts.d, counts.c + counts.d
