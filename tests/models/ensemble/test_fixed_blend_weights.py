"""A blend with a numeric weight, for predictions and for lists."""

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.scores import DenseScores, MaskedScores, SparseScores
from cupcf_cli.models.factorization.mf import MatrixFactorisation
from cupcf_cli.models.list_weights import compute_score_ranges
from support.samples import build_method, generate_rows, predict_all, score_users, to_dataframe, to_dataset

ROWS = generate_rows(30, 25, seed=4, density=0.3)
RATINGS = to_dataframe(ROWS)
FIRST = "pearson(k=2,select=global)"


def test_weight_applies_to_the_first_members_prediction():
    dataset = to_dataset(ROWS)
    first, first_votes = predict_all("pearson:k=2,select=global", dataset)
    second, second_votes = predict_all("bias", dataset)
    expected = 0.25 * first + 0.75 * second
    assert predict_all(f"blend:of={FIRST}+bias,weights=0.25", dataset)[0] == pytest.approx(expected)

    available, _ = predict_all(f"blend:of={FIRST}+bias,weights=0.25,combine=available", dataset)
    assert available == pytest.approx(np.where((first_votes == 0) & (second_votes > 0), second, expected))


@pytest.mark.parametrize(("weight", "member"), [(1, "pearson:k=2,select=global"), (0, "bias")])
def test_extreme_weights_equal_the_single_members(weight, member):
    spec = f"blend:of={FIRST}+bias,weights={weight}"
    assert np.array_equal(predict_all(spec, to_dataset(ROWS)), predict_all(member, to_dataset(ROWS)))
    assert cf.fit(spec, RATINGS).recommend(n=20).equals(cf.fit(member, RATINGS).recommend(n=20))


@pytest.mark.parametrize("members", [("popular", "ease"), ("cosine", "mf"), ("rp3beta", "random")])
def test_list_scores_are_divided_by_each_members_range(members):
    train = TrainingSet.from_dataset(to_dataset(ROWS))
    users = UserBatch(train, np.arange(train.population, dtype=np.uint32))
    is_unrated = users.matrix.toarray() == 0
    expected = 0
    for weight, member in zip((0.3, 0.7), members, strict=True):
        scores = score_users(build_method(member), users)
        ranges = scores.max(axis=1, where=is_unrated, initial=0) - scores.min(axis=1)
        expected += weight * scores / np.where(ranges > 0, ranges, 1)[:, None]
    actual = score_users(build_method(f"blend:of={'+'.join(members)},weights=0.3"), users)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_score_ranges_of_each_representation():
    train = TrainingSet.from_dataset(to_dataset([(1, 1, 5), (2, 2, 4), (2, 3, 4)]))
    user = UserBatch(train, np.array([0], np.uint32))
    matrix = np.array([[9.0, 5, 2, 0]])
    sparse_matrix = CSRMatrix(np.array([0, 3]), np.arange(3, dtype=np.uint32), matrix[0, :3])
    assert compute_score_ranges(DenseScores(matrix), user) == [5]
    assert compute_score_ranges(SparseScores(sparse_matrix, 4), user) == [5]
    assert compute_score_ranges(MaskedScores(matrix, matrix > 0), user) == [3]
    assert compute_score_ranges(DenseScores(0 * matrix), user) == [1]
    assert compute_score_ranges(DenseScores(0 * matrix + 0.1), user) == [1]


@pytest.mark.parametrize("weight", [0, 0.4, 1])
def test_explanation_of_nested_blends_sums_to_the_score(weight):
    model = cf.fit(f"blend:of=mf+blend(of=cosine+popular,weights=0.2),weights={weight}", RATINGS)
    explanation = model.recommend(5, n=3, explain=True).drop_duplicates(["item", "part"])
    totals = (explanation.share * explanation.part_score).groupby(explanation.item).sum()
    assert totals.to_dict() == pytest.approx(explanation.set_index("item").score.to_dict(), rel=1e-5)


def test_sweep_fits_each_member_once_per_fold(monkeypatch):
    fitted_methods = []
    original_fit = MatrixFactorisation.iterate_epochs

    def record_fit(method, *arguments):
        fitted_methods.append(method)
        return original_fit(method, *arguments)

    monkeypatch.setattr(MatrixFactorisation, "iterate_epochs", record_fit)
    results = cf.evaluate(data=RATINGS, methods="blend:of=mf+cosine,weights=0/0.5/1", folds=2, ranking="catalogue")
    assert results.metrics.method.nunique() == 3
    assert len(fitted_methods) == 2


@pytest.mark.parametrize(("weights", "settings"), [("0/0.5/1,tune=mae", {}), ("0..1", {"trials": 6})])
def test_tuning_favors_the_informative_member(weights, settings):
    ratings = RATINGS.assign(rating=RATINGS.user % 5 + 1)
    spec = f"blend:of=user-mean+global-mean,weights={weights}"
    choices = cf.evaluate(data=ratings, methods=spec, folds=2, metric="mae", **settings).choices
    assert (choices.chosen.str.removeprefix("weights=").astype(float) > 0.5).all()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("blend:of=mf+bias+cosine,weights=0.5", "needs two members, and this blend has 3"),
        ("blend:of=mf+bias,weights=1.5", "weight from 0 to 1"),
        ("blend:of=mf+bias,weights=nan", "weight from 0 to 1"),
        ("blend:of=mf+bias,weights=learnt", "is not equal, learned, or"),
    ],
)
def test_invalid_weights_are_rejected(spec, message):
    with pytest.raises(cf.ConfigError, match=message):
        build_method(spec)
