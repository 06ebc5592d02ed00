"""The worked examples of the papers, and values from CF4J's tests."""

from pathlib import Path

import pytest

from support.samples import matrix_to_rows, to_csv_text

# A matrix that is consistent with everything that the CUPCF paper reports about its Table 1.
TABLE_1 = ",i1,i2,i3,i4\nu1,?,5,4,3\nu2,4,4,?,2\nu3,?,?,2,4\nu4,5,2,4,4\nu5,1,?,3,?\n"


def write_example(matrix):
    Path("example.csv").write_text(to_csv_text(matrix_to_rows(matrix)))


def compute_similarities(cupcf, name):
    """Map each pair of user ids in example.csv to its similarity."""
    frame = cupcf.read_frame("similarity --data example.csv --method", name)
    return {(user, neighbor): value for user, neighbor, value in frame.iloc[:, :3].to_numpy()}


def test_nhsm_reproduces_cupcf_table_2(cupcf):
    Path("example.csv").write_text(TABLE_1)
    similarities = compute_similarities(cupcf, "nhsm")
    assert [similarities["u1", "u2"], similarities["u2", "u5"]] == pytest.approx([0.0122, 0.0010], abs=1e-4)


def test_pearson_reproduces_cupcf_table_3(cupcf):
    Path("example.csv").write_text(TABLE_1)
    upper_triangle = [value for (u, v), value in sorted(compute_similarities(cupcf, "pearson").items()) if u < v]
    # The paper reports -1 for the pair (u1, u5), which is 0/0.
    expected = [0.9487, -0.7071, -0.7921, 0, -1, -0.1886, -1, 0, -1, -0.5547]
    assert upper_triangle == pytest.approx(expected, abs=5e-5)


def test_neighbor_ranks_reproduce_cupcf_table_4(cupcf):
    Path("example.csv").write_text(TABLE_1)
    frame = cupcf.read_frame("similarity --data example.csv --user u1").set_index("neighbour")
    assert frame.nhsm_rank["u4"] < frame.nhsm_rank["u3"]
    assert frame.pearson_rank["u4"] > frame.pearson_rank["u3"]


def test_relativeness_reproduces_the_papers_example(cupcf):
    write_example([(5, 5, 5, 5, 5), (7, 6, 7, 7, 6), (1, 10, 1, 10, 1), (6, 5, 7, 6, 6)])
    similarities = compute_similarities(cupcf, "relativeness")
    assert [similarities["1", "2"], similarities["1", "4"]] == pytest.approx([82.22, 88.89], abs=0.005)
    assert cupcf.read_frame("predict --data example.csv --method relativeness --user 1 --item 2").prediction[0] == 5.5


@pytest.mark.parametrize("unit", [1, 0.1, 0.7])
def test_relativeness_threshold_is_exclusive(cupcf, unit):
    matrix = [(1, 3, 4, None), (2, 4, 5, 5)]
    write_example([[None if rating is None else round(rating * unit, 6) for rating in row] for row in matrix])
    command = "predict --data example.csv --user 1 --item 4 --method"
    assert cupcf.read_frame(command, "relativeness").votes[0] == 0
    assert cupcf.read_frame(command, "relativeness:threshold=74.999").votes[0] == 1


def test_pip_matches_cf4j(cupcf):
    write_example([(1, 2, None, None), (3, 4, None, None), (1, 3, 2, 4), (None, 2, 1, 5)])
    similarities = compute_similarities(cupcf, "pip")
    actual = [similarities["1", "2"], similarities["1", "3"], similarities["2", "3"]]
    assert actual == pytest.approx([153.25, 1181, 347])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("adjusted-cosine", [-0.9958621107, 0.3596303146, -0.4429392073]), ("cjmsd", [0, 0.2421875, 0.2109375])],
)
def test_measure_matches_cf4j(cupcf, name, expected):
    write_example([(1, 2, 5, None), (2, 3, 4, 1), (None, 2, None, 1), (None, 4, None, 3)])
    similarities = compute_similarities(cupcf, name)
    actual = [similarities["3", "4"], similarities["3", "2"], similarities["4", "2"]]
    assert actual == pytest.approx(expected, abs=1e-9)
