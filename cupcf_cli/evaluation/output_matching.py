"""Select the rows of another tool's output file for one fold, and validate them against that fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import ConfigError, DataError, Parameter
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.csr import build_indptr
from cupcf_cli.kernels.types import BoolArray, FloatArray, IntArray
from cupcf_cli.splitting.base import Labels, format_label
from cupcf_cli.text.formatting import format_count, quote_value
lazy from cupcf_cli.data.readers.output_file import OutputFileRows

MIN_LOWER_HALF_HITS = 5
"""A real ranking with this many hits in the lower halves of its lists would also miss some test pair."""


@dataclass(frozen=True)
class FoldMatcher:
    """Match output files against one fold. A pair's key is `encode_pairs(user, item)`.

    Attributes:
        labels: The fold's labels.
        fold_count: The number of folds in the split.
        varying_labels: The labels that have several values in the run.
        list_length: The longest list that the run evaluates.
    """

    dataset: Dataset
    test: TestSet
    labels: Labels
    fold_count: int
    varying_labels: Sequence[str]
    list_length: int

    def extract_output(self, output: OutputFileRows, path: str) -> tuple[IntArray, FloatArray]:
        """Validate the fold's rows of `output`, which was read from `path`.

        Returns:
            The pairs' keys in ascending order, and their predictions. For lists, the values are reciprocal ranks,
            since the file's own scores may be 0 or missing.
        """
        rows = np.flatnonzero(self._select_rows(output, path))
        users = self.dataset.get_indices("user", output.users.texts)[output.users.codes[rows]]
        items = self.dataset.get_indices("item", output.items.texts)[output.items.codes[rows]]
        keys = encode_pairs(users, items)
        location = f"{path}, fold {self.labels['fold']}"
        if problems := self._describe_mismatches(output, rows, keys):
            raise DataError(
                f"{location}: {'; '.join(problems)}. Run the other tool on the folds that `cupcf split` writes with "
                "these settings."
            )

        order = np.argsort(keys)
        keys = keys[order]
        values = output.values[rows[order]]
        if output.max_list_length is None:
            return keys, values
        ranks = self._compute_ranks(keys, values)
        self._validate_list_lengths(keys, output.max_list_length, path)
        if evidence := self._detect_test_leakage(keys, ranks):
            raise DataError(
                f"{location}: {evidence}, so the lists do not rank the catalogue. Export each user's top items among "
                "all that the user lacks in training. Predicted ratings go in a column named prediction."
            )
        return keys, 1 / ranks

    @cached_property
    def _test_keys(self) -> IntArray:
        """The keys of the test pairs, in ascending order."""
        return encode_pairs(self.test.pair_users, self.test.queries.items)

    @cached_property
    def _unrated_counts(self) -> FloatArray:
        """Each user's number of catalogue items that may be listed."""
        histories = self.test.histories
        candidate_mask = self.test.candidate_mask
        is_excluded = candidate_mask[histories.items] & (not self.test.train.allows_repeats)
        return np.asarray(candidate_mask.sum() - histories.sum_by_user(is_excluded * 1.0))

    def _select_rows(self, output: OutputFileRows, path: str) -> BoolArray:
        for name in self.varying_labels:
            # Each value of `given` has its own fold numbers, so that column is optional.
            if name != "given" and name not in output.dimensions:
                raise DataError(
                    f"{path} needs a column named {name}, since the run has several values of it. Run the other tool "
                    "on the folds of each value, and give each row's value in that column."
                )
        condition = {name: format_label(value) for name, value in self.labels.items() if name != "fold"}
        row_mask = output.match_coordinates({"given": "all"} | condition)
        if np.isnan(output.folds).all():
            if self.fold_count > 1:
                raise DataError(f"{path} needs a column named fold, since the split has {self.fold_count}.")
            return row_mask
        invalid_folds = output.folds[row_mask & ~np.isin(output.folds, range(1, self.fold_count + 1))]
        if len(invalid_folds):
            raise DataError(
                f"{path} has {format_count(len(invalid_folds), 'row')} of other folds than 1 to {self.fold_count}, "
                f"such as {invalid_folds[0]:g}. Number the folds as `cupcf split` does."
            )
        return np.asarray(row_mask & (output.folds == self.labels["fold"]))

    def _describe_mismatches(self, output: OutputFileRows, rows: IntArray, keys: IntArray) -> list[str]:
        """Describe the missing, unknown, duplicate and unexpected pairs among `rows`, which have these `keys`."""
        train = self.test.train
        users, items = _decode_pairs(keys)
        is_unknown = (users == len(self.dataset.user_ids)) | (items == len(self.dataset.item_ids))
        distinct_keys, first_indices = np.unique(keys, return_index=True)
        is_duplicate = ~is_unknown
        is_duplicate[first_indices] = False
        invalid_masks = {"with an unknown id": is_unknown, "repeated": is_duplicate}
        if output.max_list_length is None:
            invalid_masks["not in the test set"] = ~is_unknown & ~_contains_keys(self._test_keys, keys)
            missing_count = np.count_nonzero(~_contains_keys(distinct_keys, self._test_keys))
            missing_noun = "test pair"
        else:
            histories = self.test.histories
            if not train.allows_repeats:
                history_keys = encode_pairs(histories.users, histories.items)
                invalid_masks["with an item that the user has in training"] = _contains_keys(history_keys, keys)
            # No tool can know a user without training ratings. Those get the popular items, as from any method.
            missing_count = np.count_nonzero(histories.user.size[np.setdiff1d(self.test.pair_users, users)])
            missing_noun = "tested user"

        problems = [f"{format_count(int(missing_count), missing_noun)} missing"] if missing_count else []
        for description, mask in invalid_masks.items():
            if mask.any():
                row = rows[mask.argmax()]
                user = quote_value(output.users.texts[output.users.codes[row]])
                item = quote_value(output.items.texts[output.items.codes[row]])
                pair_count = format_count(int(mask.sum()), "pair")
                problems.append(f"{pair_count} {description}, such as user {user} with item {item}")
        return problems

    def _compute_ranks(self, keys: IntArray, scores: FloatArray) -> IntArray:
        """Rank each user's items from 1, as for any method: by score, by popularity without one, and by tie order."""
        train = self.test.train
        users, items = _decode_pairs(keys)
        backfill_counts = np.where(scores == -np.inf, train.item.size[items], 0)
        order = np.lexsort((train.tie_order.ranks[items], -backfill_counts, -scores, users))
        return np.asarray(1 + np.argsort(order) - build_indptr(np.bincount(users))[users])

    def _validate_list_lengths(self, keys: IntArray, max_length: int, path: str) -> None:
        """Reject lists that are shorter than `list_length`, unless they have all their users' unrated items."""
        users, lengths = np.unique(_decode_pairs(keys)[0], return_counts=True)
        if max_length < self.list_length and lengths.sum() < self._unrated_counts[users].sum():
            raise ConfigError(
                t"The lists in {path} have {max_length} items, not {self.list_length}. "
                t"Use {Parameter('top_n', max_length)}."
            )

    def _detect_test_leakage(self, keys: IntArray, ranks: IntArray) -> str | None:
        """Return the evidence, if any, that the lists' candidates were chosen with the test set."""
        users, _ = _decode_pairs(keys)
        unrated_count = self._unrated_counts[np.unique(users)].sum()
        if len(keys) >= unrated_count:
            return None
        is_hit = _contains_keys(self._test_keys, keys)
        if is_hit.all():
            return "every listed pair is a test pair"
        has_history = self.test.histories.user.size[self.test.pair_users] > 0
        is_rankable = has_history & self.test.candidate_mask[self.test.queries.items]
        lists_all_test_pairs = _contains_keys(keys, self._test_keys[is_rankable]).all()
        lower_half_hits = np.count_nonzero(is_hit & (2 * (ranks - 1) >= np.bincount(users)[users]))
        if lists_all_test_pairs and lower_half_hits >= MIN_LOWER_HALF_HITS and 2 * len(keys) < unrated_count:
            return "every test pair is listed, many of them near the end, as in a ranking among sampled negatives"
        return None


def _decode_pairs(keys: IntArray) -> tuple[IntArray, IntArray]:
    return keys >> 32, keys % 2**32


def _contains_keys(sorted_keys: IntArray, keys: IntArray) -> BoolArray:
    _, is_present = find_sorted(sorted_keys, keys)
    return is_present
