"""The relativeness method, phase by phase. The paper numbers no equations.

Sharma and Sharma, "Improved Prediction Technique Based on CF For Recommendation Systems", section 3.

`p` holds pairs of users u and v, and `r` their co-rated items, where `r.a` is u's rating and `r.b` is v's.
The paper's trial on 20 users and 50 pairs is reproduced by the setting `draws`.
"""

from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.registry import RegistryEntry, register_preset
from cupcf_cli.similarity.functions import ratio
from cupcf_cli.similarity.measure import get_measure, measure
from cupcf_cli.similarity.pairs import Pairs

# Phase 1, finding related users.


@measure("relativeness", needs_ratings=True, status="S", maximum=100)
def weight_of_relativeness(p: Pairs) -> FloatArray:
    """Sharma and Sharma's agreement in percent; predicts the unweighted mean of the related users' ratings.

    100 · (span·c − Σ_C |a − b|) / (span·c)
    """
    sum_of_differences = p.sum(lambda r: abs(r.a - r.b))
    maximum_sum = p.scale.span * p.count
    agreement = maximum_sum - sum_of_differences
    agreement *= agreement > 1e-12 * maximum_sum  # Rounding error must not relate users who never agree.
    return ratio(100 * agreement, maximum_sum)


THRESHOLD = 75.0
"""Two users are related if their weight is strictly above this. The neighbourhood size is unlimited."""

# Phase 2, prediction: the unweighted mean of the related users' ratings of the item. The paper omits an item that
# none of them has rated. Here it gets the user's mean, and the setting `covered` reports the errors without it.

_MEASURE = get_measure(weight_of_relativeness)
RELATIVENESS = Neighbours(measure=_MEASURE, threshold=THRESHOLD, k=None, select="global", predictor="average")
register_preset(__name__, RegistryEntry("relativeness", RELATIVENESS, _MEASURE.description, _MEASURE.status))
