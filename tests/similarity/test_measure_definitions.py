"""The built-in measures against the reference implementation."""

import numpy as np
import pytest
from hypothesis import given

from cupcf_cli.data.readers.feature_columns import encode_features
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.kernels.overlaps import TILE_SIZE
from cupcf_cli.similarity import falling
from support.neighbors import find_nearest_users
from support.reference import ReferenceModel
from support.samples import LEVELS, ROWS_STRATEGY, generate_rows, to_dataset

MEASURE_NAMES = list(
    dict.fromkeys(
        entry.method.measure.name
        for entry in create_built_in_registry().values()
        if hasattr(entry.method, "measure") and not entry.method.measure.side_inputs
    )
)


@pytest.mark.parametrize("name", MEASURE_NAMES)
@given(rows=ROWS_STRATEGY)
def test_measure_matches_the_reference(name, rows):
    reference = ReferenceModel(rows)
    neighbors = find_nearest_users(name, to_dataset(rows), list(reference.r), n=99)
    user_pairs = zip(neighbors.users, neighbors.neighbors, strict=True)
    expected = [reference.compute_similarity(name, u + 1, v + 1) for u, v in user_pairs]
    assert len(expected) == len(reference.r) * (len(reference.r) - 1)
    assert neighbors.similarities[0] == pytest.approx(expected, rel=1e-8, abs=1e-9)


@pytest.mark.parametrize("levels", ["halves", "continuous"])
@pytest.mark.parametrize("density", [0.001, 0.5])
def test_measures_match_the_reference_across_several_tiles(levels, density):
    rows = generate_rows(TILE_SIZE + 500, 8, seed=4, levels=LEVELS[levels], density=density)
    reference = ReferenceModel(rows)
    user = TILE_SIZE + 7
    for name in ("nhsm", "pearson", "cos"):
        neighbors = find_nearest_users(name, to_dataset(rows), [user], n=10**6)
        expected = [reference.compute_similarity(name, user, v + 1) for v in neighbors.neighbors[::7].tolist()]
        assert neighbors.similarities[0, ::7] == pytest.approx(expected, abs=1e-9)


def test_three_segment_uses_demographics_for_the_smallest_profiles():
    columns = {"age": ["20", "30", "60"], "gender": ["F", "F", "M"], "occupation": ["none", "writer", "none"]}
    features = encode_features(["1", "2", "3"], list(columns.items()))
    dataset = to_dataset([(1, 1, 1), (2, 2, 5), (3, 3, 3)], user_features=features)
    neighbors = find_nearest_users("three-segment", dataset, [1], n=2)
    assert neighbors.similarities[0] == pytest.approx([(1 + 0 + 0.75) / 3, (0 + 1 + 0) / 3])


def test_falling_is_one_minus_the_logistic_function():
    x = np.linspace(-30, 30, 1001)
    assert falling(x) == pytest.approx(1 / (1 + np.exp(abs(x))), rel=1e-13, abs=0)
    assert 0 <= falling(np.array([1e12]))[0] < 1e-200
