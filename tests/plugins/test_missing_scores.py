"""A score that a method omits ranks below every score that it gives, and a method that gives none is an error."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import cupcf_cli as cf
from cupcf_cli.kernels.csr import CSRPattern
from cupcf_cli.kernels.scores import DenseScores
from cupcf_cli.models import model_adapter, model_cache
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(20, 15, seed=8))
# User 0 has only item 0. Items 1 to 4 have 4, 3, 2 and 1 users.
TRAIN = to_dataframe([(0, 0, 1), *((user, item, 1) for item in range(1, 5) for user in range(1, 6 - item))])


def register_fixed_scorer(name, item_scores, is_sparse=False):
    """Register a method that gives every user `item_scores` for items 1 to 4. A sparse matrix omits NaN entries."""

    @cf.method(name)
    class FixedScorer:
        def __init__(self, train):
            self.item_scores = np.full(train.n_items, np.nan)
            self.item_scores[1:5] = item_scores

        def score(self, users):
            matrix = np.tile(self.item_scores, (len(users), 1))
            entries = np.nonzero(~np.isnan(matrix))
            return csr_matrix((matrix[entries], entries), matrix.shape) if is_sparse else matrix


def recommend_items(method):
    return cf.fit(method, TRAIN, implicit=True).recommend(0, n=4).item.astype(int).tolist()


def compute_sampled_hits(method, test_item):
    """Return whether user 0's test item ranks in the top 1, 2 and 3."""
    test = to_dataframe([(0, test_item, 1)])
    results = cf.evaluate(data=TRAIN, test=test, methods=method, negatives=3, top_n=[1, 2, 3], implicit=True)
    return results.metrics.query("metric == 'sampled_hit_rate'").value.tolist()


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("shift", [1, 0, -1, -2, -3])
def test_lists_and_sampled_ranks_are_invariant_to_a_shift_of_the_scores(shift, is_sparse):
    register_fixed_scorer("fixed", np.array([np.nan, 0, 2, 1]) + shift, is_sparse)
    for method in ("fixed", "blend:of=fixed+fixed"):
        assert recommend_items(method) == [3, 4, 2, 1]
        assert compute_sampled_hits(method, 2) == [0, 0, 1]
        assert compute_sampled_hits(method, 1) == [0, 0, 0]


def test_blend_distinguishes_a_zero_sum_from_a_missing_score():
    register_fixed_scorer("first", [-3, 1, -1, np.nan])
    register_fixed_scorer("second", [-3, -1, -1, -4])
    register_fixed_scorer("third", [np.nan, -5, -2, -1])
    register_fixed_scorer("negative", [-6, -3, -3, np.nan])  # Plus the popularity: -2, 0, -1, and just below -5.
    assert recommend_items("blend:of=first+second") == [2, 3, 1, 4]
    assert recommend_items("blend:of=negative+popular") == [2, 3, 1, 4]
    assert recommend_items("blend:of=first+third") == [3, 2, 4, 1]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_method_with_only_nan_scores_is_rejected(is_sparse):
    @cf.method("diverged")
    class Diverged:
        def __init__(self, train):
            self.is_cold = train.item.size == 0

        def score(self, users):
            matrix = np.where(users.matrix.toarray() != 0, -np.inf, np.where(self.is_cold, 0.5, np.nan))
            return csr_matrix(matrix) if is_sparse else matrix

    for method in ("diverged", "blend:of=diverged+popular"):
        with pytest.raises(cf.PluginError, match=r"'diverged'.*only NaN"):
            cf.evaluate(data=RATINGS, methods=method)


@pytest.mark.parametrize("block_cells", [1, 10**6])
def test_users_without_scores_are_accepted_for_any_block_size(monkeypatch, block_cells):
    for module in (model_cache, model_adapter):
        monkeypatch.setattr(module, "BLOCK_CELLS", block_cells)

    @cf.method("last-user")
    class LastUserScorer:
        def __init__(self, train):
            self.item_scores = -train.item.size

        def score(self, users):
            return np.where(users.codes[:, None] == 4, self.item_scores, np.nan)

    assert recommend_items(LastUserScorer) == [1, 2, 3, 4]
    assert cf.fit(LastUserScorer, TRAIN, implicit=True).recommend(4, n=1).score.tolist() == [-1]


def test_nan_predictions_fall_back_unless_all_are_nan():
    @cf.method("partial")
    class SingleUserPredictor:
        def __init__(self, train, user: int = 0):
            self.user = user

        def predict(self, users, items):
            return np.where(users == self.user, 3.0, np.nan)

    for ranking in ("none", "catalogue"):
        with pytest.raises(cf.PluginError, match="only NaN"):
            cf.evaluate(data=RATINGS, methods="partial:user=-1", ranking=ranking)
    expected = cf.fit("bias", RATINGS).predict([(5, 3)]).prediction[0]
    assert cf.fit(SingleUserPredictor, RATINGS).predict([(5, 3)]).prediction[0] == expected


def test_dense_scores_rank_an_unscored_item_last():
    pattern = CSRPattern(np.array([0, 3]), np.arange(3, dtype=np.uint32))
    matrix = np.array([[-1.0, 0, 2]])
    assert DenseScores(matrix).gather_for_ranking(pattern).tolist() == [-1, -np.inf, 2]
    assert DenseScores(matrix, np.array([[1, 1, 0]])).gather_for_ranking(pattern).tolist() == [-1, 0, -np.inf]


def test_sampled_rank_of_an_item_below_min_votes_is_last():
    train = TRAIN.assign(rating=TRAIN.item + 1)  # Item 4 has the highest mean, from one rating.
    test = to_dataframe([(0, 4, 5)])
    metrics = cf.evaluate(data=train, test=test, methods="item-mean:min_votes=1/2", negatives=3, top_n=1).metrics
    assert metrics.query("metric == 'sampled_hit_rate'").groupby("method").value.max().tolist() == [1, 0]
