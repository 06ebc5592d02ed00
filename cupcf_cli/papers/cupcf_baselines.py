"""The baselines in CUPCF's Fig. 3, except pearson, nhsm, cos and kmeans. docs/methods.md has the notation."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.tracing import pure
from cupcf_cli.data.training_set import Rated, TrainingSet
from cupcf_cli.data.transforms import subtract_user_mean
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import sum_by_key
from cupcf_cli.kernels.csr import expand_indptr
from cupcf_cli.kernels.neighbors import select_nearest_neighbors
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.clustering.kmeans import KMeans
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.presets import register_measures
from cupcf_cli.models.knn.search import SimilarityWeighting
from cupcf_cli.models.registry import RegistryEntry, register, register_preset
from cupcf_cli.papers.cupcf import pearson
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.classic import cos, jaccard
from cupcf_cli.similarity.functions import ratio
from cupcf_cli.similarity.measure import get_measure, measure
from cupcf_cli.similarity.pairs import Pairs, iterate_pair_blocks
from cupcf_cli.similarity.terms import CoRated

LEADER_RANK_NEIGHBOR_COUNT = 30
LEADER_RANK_ITERATION_COUNT = 200
BCF_MAX_LEVEL_COUNT = 21
"""With more distinct ratings than this, BCF discretises them into `BCF_BIN_COUNT` bins of equal width."""
BCF_BIN_COUNT = 10
DEMOGRAPHIC_COLUMNS = ("age", "gender", "occupation")


@measure("cpc", needs_ratings=True, status="S", maximum=1)
def cpc(p: Pairs) -> FloatArray:
    """Constrained Pearson correlation (CPC), centred on the scale's midpoint.

    Σ_C (a − mid)(b − mid) / √(Σ_C (a − mid)² · Σ_C (b − mid)²)
    """
    return p.cosine(lambda r: r.rating - r.scale.mid)


@pure
def _compute_centered_ranks(r: Rated) -> FloatArray:
    """Rank each rating among its user's ratings, and subtract the mean rank. Ties get their average rank."""
    levels, level_indices = np.unique(r.rating, return_inverse=True)
    keys = r.train.users.astype(np.int64) * len(levels) + level_indices
    _, tie_indices, tie_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(tie_sizes) - (tie_sizes - 1) / 2)[tie_indices] - r.train.by_user.indptr[r.train.users]
    return np.asarray(ranks - (r.user.count + 1) / 2, np.float64)


@measure("src", needs_ratings=True, status="R", maximum=1)
def src(p: Pairs) -> FloatArray:
    """Spearman rank correlation (SRC).

    pearson, on each user's average ranks, computed over the full profile
    """
    return p.cosine(_compute_centered_ranks)


def _compute_resource_allocation(p: Pairs) -> FloatArray:
    return p.sum(lambda r: 1 / r.item.count)


@measure("cf-ra", needs_ratings=True, status="R")
def cf_ra(p: Pairs) -> FloatArray:
    """PCC weighted by resource allocation.

    pearson · Σ_C 1/k_i
    """
    return pearson(p) * _compute_resource_allocation(p)


@measure("ra-cos", needs_ratings=True, status="R")
def ra_cos(p: Pairs) -> FloatArray:
    """Cosine weighted by resource allocation.

    cos · Σ_C 1/k_i
    """
    return cos(p) * _compute_resource_allocation(p)


@measure("ra-cpc", needs_ratings=True, status="R")
def ra_cpc(p: Pairs) -> FloatArray:
    """CPC weighted by resource allocation.

    cpc · Σ_C 1/k_i
    """
    return cpc(p) * _compute_resource_allocation(p)


@measure("ra-src", needs_ratings=True, status="R")
def ra_src(p: Pairs) -> FloatArray:
    """SRC weighted by resource allocation.

    src · Σ_C 1/k_i
    """
    return src(p) * _compute_resource_allocation(p)


@measure("cf-hw", needs_ratings=True, status="R", maximum=1)
def cf_hw(p: Pairs) -> FloatArray:
    """PCC with Herlocker's significance weighting.

    pearson · min(c, 50)/50
    """
    return pearson(p) * np.minimum(p.count, 50) / 50


@measure("cf-mw", needs_ratings=True, status="R")
def cf_mw(p: Pairs) -> FloatArray:
    """PCC with McLaughlin's significance weighting.

    pearson · max(c, 50)/50
    """
    return pearson(p) * np.maximum(p.count, 50) / 50


@measure("cf-diff", needs_ratings=True, status="X")
def cf_diff(p: Pairs) -> FloatArray:
    """PCC weighted by diffusion.

    pearson · Σ_C (1/k_i) / |I_v|
    """
    return cf_ra(p) / p.v.count


@measure("cf-rank", needs_ratings=True, status="X", maximum=1)
def cf_rank(p: Pairs) -> FloatArray:
    """PCC weighted by the rank of the co-rated item count.

    pearson · (1 − ρ/m), where ρ of the m users have more co-rated items with u than v has
    """
    return pearson(p) * (1 - p.overlap_rank / p.train.population)


def _compute_pip_term(r: CoRated) -> FloatArray:
    star = r.scale.star
    a = (r.a - r.scale.mid) / star
    b = (r.b - r.scale.mid) / star
    mean = (r.item.mean - r.scale.mid) / star
    # The tolerances stop rounding error from putting a rating on one side of a value that it equals.
    is_disagreement = a * b < -1e-12
    is_same_side = (a - mean) * (b - mean) > 1e-12
    proximity = (2 * r.scale.span / star + 1 - abs(a - b) * np.where(is_disagreement, 2, 1)) ** 2
    impact = (abs(a) + 1) * (abs(b) + 1)
    popularity = 1 + is_same_side * ((a + b) / 2 - mean) ** 2
    return proximity * np.where(is_disagreement, 1 / impact, impact) * popularity


@measure("pip", needs_ratings=True, status="S")
def pip(p: Pairs) -> FloatArray:
    """Ahn's proximity, impact and popularity (PIP).

    Σ_C proximity · impact · popularity. Ratings disagree when (a − mid)(b − mid) < 0.
    proximity = (2·span + 1 − D)², with D = |a − b|, doubled on disagreement
    impact = (|a − mid| + 1)(|b − mid| + 1), inverted on disagreement
    popularity = 1 + ((a + b)/2 − μ_i)² if both are strictly on one side of μ_i, else 1
    """
    return p.sum(_compute_pip_term)


@pure
def _compute_bcf_vectors(histories: TrainingSet) -> FloatArray:
    """Compute the vectors x_u of `bcf`, as a row for each user."""
    train = histories.base_set or histories  # The items' rating distributions come from the training ratings only.
    levels, level_indices = np.unique(train.values, return_inverse=True)
    if len(levels) > BCF_MAX_LEVEL_COUNT:
        normalized_ratings = (train.values - histories.scale.low) / histories.scale.span
        level_indices = np.minimum(normalized_ratings * BCF_BIN_COUNT + 1e-9, BCF_BIN_COUNT - 1).astype(np.intp)
    z_scores = ratio(histories.transform_ratings(subtract_user_mean), histories.user.std[histories.users])
    columns = []
    for h in range(level_indices.max() + 1):
        p_h = ratio(np.bincount(train.items, level_indices == h, histories.n_items), train.item.size)
        columns.append(histories.sum_by_user(np.sqrt(p_h)[histories.items] * z_scores))
    vectors = np.column_stack(columns)
    return np.where(np.abs(vectors) > 1e-9, vectors, 0.0)


def _compute_bcf_product(p: Pairs) -> FloatArray:
    return np.asarray(np.einsum("...h,...h->...", p.u.of(_compute_bcf_vectors), p.v.of(_compute_bcf_vectors)))


@measure("bcf", needs_ratings=True, status="S", needs_overlap=False)
def bcf(p: Pairs) -> FloatArray:
    """Bhattacharyya similarity, which needs no co-rated item.

    jaccard + x_u·x_v, where x_u[h] = Σ_{i ∈ I_u} √p_ih · (r_ui − μ_u)/σ_u
    and p_ih is the fraction of i's ratings that equal h
    """
    return jaccard(p) + _compute_bcf_product(p)


@pure
def _compute_bcf_norms(histories: TrainingSet) -> FloatArray:
    return np.asarray(np.linalg.norm(_compute_bcf_vectors(histories), axis=1))


@pure
def _get_demographics(histories: TrainingSet) -> FloatArray:
    """Return each user's age divided by the age range, gender and occupation. They are NaN where they are missing."""
    columns = [histories.get_user_feature(name) for name in DEMOGRAPHIC_COLUMNS]
    demographics = np.array(columns, np.float64).T
    training_ages = demographics[np.flatnonzero((histories.base_set or histories).user.size), 0]
    demographics[:, 0] = ratio(demographics[:, 0], np.nanmax(training_ages) - np.nanmin(training_ages))
    return demographics


def _has_demographics(train: TrainingSet) -> bool:
    return train.cached(
        "has demographics", lambda: all(train.get_user_feature(name) is not None for name in DEMOGRAPHIC_COLUMNS)
    )


@measure("three-segment", needs_ratings=True, status="X", needs_overlap=False, maximum=1)
def three_segment(p: Pairs) -> FloatArray:
    """One of three similarities, selected by u's number of ratings.

    up to 5 ratings: the mean of same gender, same occupation and 1 − age difference/age range
    up to 20, or up to 5 without those user features: the cosine of bcf's x_u and x_v
    above 20: pearson
    """
    similarity = pearson(p)
    if (p.u.count <= 20).any():
        bcf_cosine = ratio(_compute_bcf_product(p), p.u.of(_compute_bcf_norms) * p.v.of(_compute_bcf_norms))
        similarity = np.where(p.u.count <= 20, bcf_cosine, similarity)
    if (p.u.count <= 5).any() and not p.users.is_anonymous and _has_demographics(p.train):
        differences = abs(p.u.of(_get_demographics) - p.v.of(_get_demographics))
        age, gender, occupation = np.moveaxis(differences, -1, 0)
        demographic_similarity = np.nan_to_num(1 - age + (gender == 0) + (occupation == 0)) / 3
        similarity = np.where(p.u.count <= 5, demographic_similarity, similarity)
    return similarity


register_measures(__name__, list(globals().values()))
_CF = Neighbours(measure=get_measure(pearson), k=None)
_CF_DESCRIPTION = "User-based CF with PCC, and every rater as a neighbour.\n\npearson:k=all"
register_preset(__name__, RegistryEntry("cf", _CF, _CF_DESCRIPTION, "R"))


@register("kmeans-leader", status="X")
@dataclass(frozen=True, kw_only=True)
class LeaderKMeans(KMeans):
    """K-means on users, initialized by LeaderRank; the centroids act as the neighbours.

    As kmeans, but the initial centroids are the top users by LeaderRank: PageRank, with a ground node linked
    both ways to all users, on the graph from each user to its 30 nearest neighbours by cf-hw.
    """

    def rank_initial_users(self, train: TrainingSet, context: Context) -> Array:
        active_users = np.flatnonzero(train.user.size).astype(np.uint32)
        weighting = SimilarityWeighting(get_measure(cf_hw))
        edges = []
        for _, pairs in iterate_pair_blocks(UserBatch(train, active_users)):
            context.raise_if_cancelled()
            neighbors = select_nearest_neighbors(
                weighting.compute_similarities(pairs), LEADER_RANK_NEIGHBOR_COUNT, 0.0
            ).matrix
            edges.append(np.stack([pairs.users.indices[expand_indptr(neighbors.indptr)], neighbors.indices]))
        followers, leaders = np.concatenate(edges, axis=1)
        out_degrees = np.bincount(followers, minlength=train.n_users) + 1  # One edge goes to the ground node.
        scores = np.zeros(train.n_users)
        scores[active_users] = 1
        ground_score = 0.0
        for _ in range(LEADER_RANK_ITERATION_COUNT):
            edge_flows: FloatArray = scores / out_degrees
            inflows = sum_by_key(leaders, edge_flows[followers], train.n_users)
            scores[active_users] = inflows[active_users] + ground_score / len(active_users)
            ground_score = edge_flows.sum()
        return active_users[np.argsort(-scores[active_users].round(9), kind="stable")]
