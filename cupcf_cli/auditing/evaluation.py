"""Evaluate every published cell under every protocol variant, on one fold.

Only the methods' options and `training` need new predictions. The other choices postprocess those predictions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cupcf_cli.auditing.leakage import apply_training_choice
from cupcf_cli.auditing.variants import EVALUATION_CHOICES, Choices, ProtocolVariant, is_method_option
from cupcf_cli.data.scale import round_half_up
from cupcf_cli.errors import ConfigError
from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, MetricConfig, MetricKey, PerUserRatio
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.rating_errors import COVERED, ERRORS
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.ensemble.base import combine_base_predictions
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.results.records import MetricValue
from cupcf_cli.tuning.tpe_search import TPESearch

AUDITED_PROTOCOLS = (ERRORS, COVERED, TEST_ITEMS, CATALOGUE)

type MethodGrid = Mapping[tuple[int, str], Method]
"""Each method under each combination of options, by the combination's index and the method's label."""


def list_free_options(named: NamedMethod) -> list[str]:
    """Return the options of a method that its specification does not fix and that `--trials` does not search."""
    params = named.drop_fixed_params(named.method.get_params())
    searched_names: set[str] = set()
    if isinstance(named.method, TPESearch):
        target = named.method.members[0].method
        searched_names = {*dict(named.method.space_overrides), *(*target.get_search_space(task) for task in Task)}
    return [name for name in params if name not in searched_names]


def select_free_params(named: NamedMethod, variant: ProtocolVariant) -> dict[str, str]:
    """Return the values that `variant` has for the free options of a method."""
    current_values = {name: values for name, (_, values) in named.method.get_params().items()}
    params = {name: variant[name] for name in list_free_options(named) if name in variant and is_method_option(name)}
    # A method with its own prediction formula, such as relativeness, keeps it.
    if "predictor" in params and (current_values["predictor"] != ["centred"] or current_values.get("damping") != [0]):
        del params["predictor"]
    return params


@dataclass(frozen=True)
class VariantEvaluator:
    """Evaluates `cells` on the fold of `runner`, under every combination of `choices`."""

    runner: FoldRunner
    cells: Sequence[MetricValue]
    choices: Choices

    def evaluate_methods(self, grid: MethodGrid, combination_count: int) -> FloatArray:
        """Return the values, with an axis for the combinations of options, each of `EVALUATION_CHOICES`, and the cells.

        Args:
            grid: The methods, with their hyperparameters selected for this fold.
            combination_count: The number of combinations of options in `grid`.
        """
        choice_sizes = [len(self.choices[name]) for name in EVALUATION_CHOICES]
        values = np.full((combination_count, *choice_sizes, len(self.cells)), np.nan)
        self._evaluate_rankings(self._filter_methods(grid, CATALOGUE), out=values)
        self._evaluate_predictions(self._filter_methods(grid, ERRORS, COVERED, TEST_ITEMS), out=values)
        return values

    def _select_cells(self, label: str, *protocols: EvaluationProtocol) -> tuple[list[int], list[MetricKey]]:
        """Return the indices and the metric keys of the cells of method `label` that `protocols` measure."""
        indices = [
            index
            for index, cell in enumerate(self.cells)
            if cell.method == label and METRICS[cell.key.name].protocol in protocols
        ]
        return indices, [self.cells[index].key for index in indices]

    def _filter_methods(self, grid: MethodGrid, *protocols: EvaluationProtocol) -> MethodGrid:
        labels = {cell.method for cell in self.cells if METRICS[cell.key.name].protocol in protocols}
        return {(index, label): method for (index, label), method in grid.items() if label in labels}

    def _evaluate_rankings(self, grid: MethodGrid, out: FloatArray) -> None:
        if not grid:
            return
        test = self.runner.fold.test
        all_keys = [cell.key for cell in self.cells if METRICS[cell.key.name].protocol is CATALOGUE]
        metric_config = _create_metric_config(all_keys, rounding_step=None)
        outputs = self.runner.compute_outputs(list(grid.values()), [CATALOGUE], max(metric_config.list_lengths), None)
        for (option_index, label), output in zip(grid, outputs, strict=True):
            cell_indices, keys = self._select_cells(label, CATALOGUE)
            ratios = CATALOGUE.compute_metrics(output, test, metric_config)
            out[option_index][..., cell_indices] = self._average_top_n(ratios, keys, test)

    def _evaluate_predictions(self, grid: MethodGrid, out: FloatArray) -> None:
        fold = self.runner.fold
        base_methods = get_base_methods(grid.values(), Task.RATING_PREDICTION)
        for training_index, training in enumerate(self.choices["training"]):
            adapted_methods = [apply_training_choice(training, method, fold.test) for method in base_methods]
            base_predictions = dict(zip(base_methods, self.runner.predict_test_pairs(adapted_methods), strict=True))
            for (option_index, label), method in grid.items():
                prediction = combine_base_predictions(method, base_predictions, fold.full_train.scale)
                self._evaluate_fallbacks(label, prediction, out=out[option_index, training_index])

    def _evaluate_fallbacks(self, label: str, prediction: Prediction, out: FloatArray) -> None:
        covered_mask = prediction.votes > 0
        for fallback_index, fallback in enumerate(self.choices["fallback"]):
            test = self.runner.fold.test
            ratings = prediction.value
            neighbor_counts = prediction.votes
            if fallback == "zero":
                ratings = ratings * covered_mask
            elif fallback == "skip":
                if not covered_mask.any():
                    continue
                test = test.select_pairs(covered_mask)
                ratings = ratings[covered_mask]
                neighbor_counts = neighbor_counts[covered_mask]
            adjusted_prediction = Prediction(ratings, neighbor_counts, ratings)
            self._evaluate_errors(label, adjusted_prediction, test, out=out[fallback_index])
            self._evaluate_test_items(label, adjusted_prediction, test, out=out[fallback_index])

    def _evaluate_errors(self, label: str, prediction: Prediction, test: TestSet, out: FloatArray) -> None:
        """Write the error metrics to `out`, whose axes are `ERROR_CHOICES`, `TOP_N_CHOICES` and the cells."""
        cell_indices, keys = self._select_cells(label, ERRORS, COVERED)
        if not keys:
            return
        for rounding_index, rounding in enumerate(self.choices["rounding"]):
            output = self._create_output(prediction, is_rounded=rounding == "half-up")
            ratios: dict[MetricKey, PerUserRatio | float] = {}
            for protocol in {METRICS[key.name].protocol for key in keys}:
                ratios |= protocol.compute_metrics(output, test, MetricConfig((), ()))
            pooled, user_means = self._average_ratios(ratios, keys, test)
            means = [pooled if average == "pairs" else user_means["skip"] for average in self.choices["average"]]
            out[rounding_index][..., cell_indices] = np.array(means)[:, None, None, None]

    def _evaluate_test_items(self, label: str, prediction: Prediction, test: TestSet, out: FloatArray) -> None:
        """Write the Top-N metrics of the test items to `out`, which has the same axes as in `_evaluate_errors`."""
        cell_indices, keys = self._select_cells(label, TEST_ITEMS)
        if not keys:
            return
        for rounding_index, rounding in enumerate(self.choices["top_n_rounding"]):
            output = self._create_output(prediction, is_rounded=rounding == "before-ranking")
            metric_config = _create_metric_config(keys, None if rounding == "none" else self._rating_step)
            ratios = TEST_ITEMS.compute_metrics(output, test, metric_config)
            out[:, :, rounding_index][..., cell_indices] = self._average_top_n(ratios, keys, test)

    @property
    def _rating_step(self) -> float | None:
        return self.runner.fold.data.dataset.levels.step

    def _create_output(self, prediction: Prediction, is_rounded: bool) -> MethodOutput:
        ratings = round_half_up(prediction.value, self._rating_step) if is_rounded else prediction.value
        return MethodOutput(Prediction(ratings, prediction.votes, prediction.value))

    def _average_top_n(
        self, ratios: Mapping[MetricKey, PerUserRatio | float], keys: Sequence[MetricKey], test: TestSet
    ) -> FloatArray:
        """Return the means, as `top_n_average` × `undefined` × `min_test_ratings` × `keys`."""
        pooled, user_means = self._average_ratios(ratios, keys, test)
        return np.array(
            [
                [pooled if average == "pooled" else user_means[undefined] for undefined in self.choices["undefined"]]
                for average in self.choices["top_n_average"]
            ]
        )

    def _average_ratios(
        self, ratios: Mapping[MetricKey, PerUserRatio | float], keys: Sequence[MetricKey], test: TestSet
    ) -> tuple[FloatArray, dict[str, FloatArray]]:
        """Return the pooled ratios, and the users' mean ratios by `undefined`, all as `min_test_ratings` × `keys`."""
        if not all(isinstance(ratios[key], PerUserRatio) for key in keys):
            raise ConfigError("Only metrics that have a value for each user can be audited. Remove the others' rows.")
        numerators, denominators = np.array([ratios[key] for key in keys], np.float64).transpose(1, 2, 0)
        root_mask = np.array([METRICS[key.name].takes_square_root for key in keys])
        user_masks = self._get_user_masks(test)
        defined_mask = denominators > 0
        with np.errstate(all="ignore"):
            pooled = (user_masks @ numerators) / (user_masks @ denominators)
            user_ratios = np.where(defined_mask, numerators / denominators, 0)
            totals = user_masks @ np.where(root_mask, np.sqrt(user_ratios), user_ratios)
            defined_counts = user_masks @ defined_mask
            user_counts = user_masks.sum(axis=1, keepdims=True)
            user_means = {
                "skip": totals / defined_counts,
                "zero": totals / user_counts,
                "one": 1 + (totals - defined_counts) / user_counts,
            }
        return np.where(root_mask, np.sqrt(pooled), pooled), user_means

    def _get_user_masks(self, test: TestSet) -> FloatArray:
        """Return 1 where a user of `test` has `min_test_ratings` in the fold's full test set, as values × users."""
        full_test = self.runner.fold.test
        rating_counts = np.diff(full_test.queries.indptr)[np.searchsorted(full_test.users, test.users)]
        return np.array([rating_counts >= int(minimum) for minimum in self.choices["min_test_ratings"]], np.float64)


def _create_metric_config(keys: Sequence[MetricKey], rounding_step: float | None) -> MetricConfig:
    return MetricConfig(tuple({key.threshold for key in keys}), tuple({key.top_n or 1 for key in keys}), rounding_step)
