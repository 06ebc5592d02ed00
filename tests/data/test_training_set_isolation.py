import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import RowOrder
from cupcf_cli.data.training_set import TrainingSet


def test_training_set_exposes_its_seed_but_not_the_dataset():
    users = np.array([0, 0, 1], np.uint32)
    items = np.array([0, 1, 1], np.uint32)
    dataset = Dataset(users, items, np.array([1.0, 2.0, 5.0]), ["u", "v"], ["i", "j"], timestamps=np.arange(3.0))
    train = TrainingSet.from_dataset(dataset, np.array([True, True, False]), seed=7)

    public_values = [getattr(train, name) for name in dir(train) if not name.startswith("_")]
    assert not any(isinstance(value, Dataset | RowOrder) for value in public_values)
    assert train.seed == 7
