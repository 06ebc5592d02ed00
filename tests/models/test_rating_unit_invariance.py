"""Every method is equivariant to the unit of the ratings, unless the option `star` fixes that unit."""

from pathlib import Path

import pytest

from support.contracts import create_arguments
from support.samples import ALL_METHOD_SPECS, LEVELS, create_side_information, generate_rows, to_csv_text


@pytest.mark.parametrize(
    ("scale_name", "factor"),
    [("stars", 20), ("stars", 0.1), ("with zero", 7.3), ("negative", 1e-3), ("continuous", 3)],
)
def test_scaling_the_ratings_scales_the_errors_and_preserves_ndcg(cupcf, scale_name, factor):
    def compute_normalized_metrics(unit):
        levels = [round(level * unit, 9) for level in LEVELS[scale_name]]
        Path("ratings.csv").write_text(to_csv_text(generate_rows(40, 30, seed=3, levels=levels, density=0.3)))
        method_flags = [f"--method={spec}" for spec in ALL_METHOD_SPECS]
        method_flags += create_arguments(create_side_information(range(1, 41), range(1, 31)))
        frame = cupcf.read_frame("compare --data ratings.csv --ordered --folds 2", *method_flags).set_index("method")
        return (frame.mae.dropna() / unit).to_dict() | frame.value.add_suffix(" ndcg").to_dict()

    assert compute_normalized_metrics(factor) == pytest.approx(compute_normalized_metrics(1), rel=1e-7)


@pytest.mark.parametrize(("method", "expected"), [("msd", 1 / (1 + 10 / 2.5**2)), ("msd:star=1", 1 / (1 + 10))])
def test_star_option_sets_the_unit_of_rating_differences(cupcf, method, expected):
    Path("ratings.csv").write_text("1,1,0\n1,2,10\n2,1,4\n2,2,8\n")
    assert cupcf.read_frame(f"similarity --data ratings.csv --method {method}").similarity[0] == pytest.approx(expected)
