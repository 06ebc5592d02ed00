"""Normalize the scores of an ensemble's members, and learn the weights with which their sum gives the best lists."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import expand_indptr
from cupcf_cli.kernels.scores import MAX_SCORE, MaskedScores, Scores
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray

CANDIDATE_COUNT = 40
"""The number of each member's top items that are candidates."""
NORMALIZATION_CUTOFF = 20
"""The number of each member's top scores that determine its scale."""
NDCG_CUTOFF = 30
SELECTION_STEPS = 8
RANGE_TOLERANCE = 1e-9
"""A range below this fraction of the best score is rounding error."""


class Candidates(NamedTuple):
    """The union of the members' top items for each validation user.

    Attributes:
        scores: An array of members × users × candidates. Rows are padded with NaN.
        is_hit: Whether each candidate is a relevant validation item.
        relevant_counts: Each user's number of relevant validation items.
        history_sizes: Each user's number of training ratings.
    """

    scores: FloatArray
    is_hit: BoolArray
    relevant_counts: Array
    history_sizes: FloatArray


class ListWeight(NamedTuple):
    """A member's weight, which is `factor` · (1 + n)^`exponent` for a user with n ratings.

    Only some methods' scores grow with n. The exponent keeps the member's `share` of the sum equal for all users.
    """

    share: float
    factor: float
    exponent: float = 0.0

    def compute_weights(self, history_sizes: FloatArray) -> FloatArray:
        """Compute the weights for users with these numbers of ratings."""
        return np.asarray(self.factor * (1 + history_sizes) ** self.exponent)


def compute_score_ranges(scores: Scores, users: UserBatch) -> FloatArray:
    """Compute each user's best score outside their excluded items minus their lowest score, or 1 if that is 0.

    Dividing by it is min-max normalization, apart from a constant for each user, which does not affect their list.
    """
    train = users.train
    best = scores.select_top_k(1, users.excluded_items, np.ones(train.n_items, bool), train.tie_order)
    if (sparse_matrix := scores.get_sparse_matrix()) is not None:
        minima = np.zeros(len(users))
        np.minimum.at(minima, expand_indptr(sparse_matrix.indptr), sparse_matrix.data)
    elif isinstance(scores, MaskedScores):
        minima = scores.matrix.min(axis=1, where=scores.score_mask & (scores.matrix > -MAX_SCORE), initial=MAX_SCORE)
    else:
        minima = scores.to_dense().min(axis=1)
    maxima = np.where(best.lengths > 0, best.values[:, 0], minima)
    ranges = maxima - minima
    return np.where(ranges > RANGE_TOLERANCE * abs(maxima), ranges, 1.0)


def fit_list_weights(candidates: Candidates) -> tuple[ListWeight, ...]:
    """Fit the members' weights by greedy ensemble selection on nDCG (Caruana et al. 2004).

    Each step adds an equal share of the member that maximizes nDCG. That overfits less than an unconstrained search,
    and a member that is never selected need not be refitted.
    """
    history_sizes = candidates.history_sizes
    normalizers = [_fit_normalizer(scores, history_sizes) for scores in candidates.scores]
    user_weights = np.array([normalizer.compute_weights(history_sizes) for normalizer in normalizers])
    normalized_scores = candidates.scores * user_weights[:, :, None]
    # Only the ranks of the hits matter. A candidate outranks a hit if the weighted sum of its margins is positive.
    hit_users, hit_columns = np.nonzero(candidates.is_hit)
    margins = (normalized_scores[:, hit_users] - normalized_scores[:, hit_users, hit_columns, None]).astype(np.float32)
    discounts = np.append(1 / np.log2(np.arange(NDCG_CUTOFF) + 2), 0)
    ideal_dcg = np.cumsum(discounts)[np.minimum(candidates.relevant_counts[hit_users], NDCG_CUTOFF) - 1]

    def compute_ndcg_sum(blend_margins: Array) -> float:
        ranks = (blend_margins > 0).sum(axis=1) + ((blend_margins == 0).sum(axis=1) - 1) // 2  # A tie counts half.
        return round(float((discounts[np.minimum(ranks, NDCG_CUTOFF)] / ideal_dcg).sum()), 9)

    selection_counts = np.zeros(len(normalizers))
    total_margins = np.zeros(margins.shape[1:], np.float32)
    for _ in range(SELECTION_STEPS):
        best_member = np.argmax([compute_ndcg_sum(total_margins + member_margins) for member_margins in margins])
        selection_counts[best_member] += 1
        total_margins += margins[best_member]
    shares = (selection_counts / SELECTION_STEPS).tolist()
    return tuple(
        ListWeight(share, share * normalizer.factor, normalizer.exponent)
        for share, normalizer in zip(shares, normalizers, strict=True)
    )


def _fit_normalizer(scores: FloatArray, history_sizes: FloatArray) -> ListWeight:
    """Fit the weight that scales the mean of a member's top scores to about 1, by log-log regression."""
    top_means = -np.sort(-np.nan_to_num(scores), axis=1)[:, :NORMALIZATION_CUTOFF].mean(axis=1)
    is_positive = top_means > 0
    if not is_positive.any():
        return ListWeight(1, 1.0)
    x = np.log(1 + history_sizes[is_positive])
    y = np.log(top_means[is_positive])
    slope = round(float(((x - x.mean()) * (y - y.mean())).sum() / (((x - x.mean()) ** 2).sum() + 1)), 2)
    return ListWeight(1, float(f"{np.exp(slope * x.mean() - y.mean()):.6g}"), -slope)
