"""Recommendations for a user who is not in the training set."""

import pytest

import cupcf_cli as cf
from support.reference import ReferenceModel
from support.samples import generate_rows, to_dataframe

ROWS = generate_rows(30, 20, seed=1)


@pytest.mark.parametrize("name", ["pearson", "nhsm", "cf-rank", "src", "pip"])
def test_new_user_similarity_matches_the_reference(name):
    """The items' statistics stay those of the training set, so a new user with a copied history gets equal weights."""
    reference = ReferenceModel(ROWS)
    model = cf.fit(f"{name}:k=all,rank=prediction", to_dataframe(ROWS))
    votes = (
        model.recommend(ratings=reference.r[5], n=99, explain=True).drop_duplicates("neighbour").dropna(subset="weight")
    )
    factor = 1 / 30 if name == "cf-rank" else 0  # The copied user is one more who overlaps most.
    expected = [
        reference.compute_similarity(name, 5, v) - factor * reference.compute_similarity("pearson", 5, v)
        for v in votes.neighbour
    ]
    assert len(votes) > 20
    assert votes.weight.tolist() == pytest.approx(expected)


def test_bcf_uses_training_item_distributions_for_a_new_user():
    new_ratings = {3: 5, 7: 1, 9: 4, 11: 2}
    reference = ReferenceModel([*ROWS, *((99, item, rating) for item, rating in new_ratings.items())])
    reference.raters = ReferenceModel(ROWS).raters
    votes = cf.fit("bcf:rank=prediction", to_dataframe(ROWS)).recommend(ratings=new_ratings, n=2, explain=True)
    assert votes.weight.tolist() == pytest.approx([reference.compute_similarity("bcf", 99, v) for v in votes.neighbour])


@pytest.mark.parametrize(
    "text", ["pearson:side=item,k=5,rank=prediction", "kmeans:clusters=3", "bias", "mf:epochs=60,penalty=3"]
)
def test_new_user_with_a_known_history_gets_that_users_scores(text):
    model = cf.fit(text, to_dataframe(ROWS))
    known = model.recommend(5)
    new = model.recommend(ratings=ReferenceModel(ROWS).r[5])
    assert new.item.tolist() == known.item.tolist()
    assert new.score.tolist() == pytest.approx(known.score.tolist(), abs=1e-3, nan_ok=True)
