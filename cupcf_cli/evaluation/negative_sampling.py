"""The negative items that each user's test items are ranked against, under the `sampled` protocol."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
lazy import pandas as pd

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import ConfigError, DataError, Parameter
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.csr import CSRPattern, build_indptr, expand_indptr, select_row_entries
from cupcf_cli.kernels.types import IndexArray, IntArray
from cupcf_cli.text.formatting import format_count, format_seeds, quote_value
lazy from cupcf_cli.data.readers.source import decode_text, locate_source

DEFAULT_NEGATIVE_COUNT = 99
MAX_NEGATIVE_COUNT = 10_000
NEGATIVES_STREAM = 2
"""With the seed, this selects a random stream that is independent of the splits'."""

type Negatives = SampledNegatives | FileNegatives


@dataclass(frozen=True)
class SampledNegatives:
    """`count` items for each user, sampled uniformly from the training items that the user has in neither set.

    Attributes:
        requires_full_count: Whether a user with fewer than `count` candidates gets no negatives, and so is dropped. A
            reported metric needs this, since ranks are better among fewer items. Tuning only compares settings, so
            there such a user gets all the candidates.
    """

    count: int
    seed: int
    requires_full_count: bool = False

    @property
    def identifier(self) -> str:
        """What must be equal, besides the seed, for two runs' negatives to be comparable."""
        return str(self.count)

    def describe(self, seeds: Sequence[int]) -> str:
        """Describe the negatives of a run with these seeds, for table notes."""
        return f"{self.count} sampled items ({format_seeds(seeds)})"

    def select_items(self, test: TestSet, dataset: Dataset) -> CSRPattern:
        """Sample a row of negative items for each test user. A dropped user's row is empty."""
        catalog = np.flatnonzero(test.candidate_mask)
        indptr, entries = select_row_entries(test.histories.by_user.indptr, test.users)
        rows = np.append(expand_indptr(indptr), test.pair_user_positions)
        items = np.append(test.histories.items[entries], test.queries.items)
        excluded_keys = np.sort(encode_pairs(rows, items)[test.candidate_mask[items]])
        excluded_keys = excluded_keys[np.diff(excluded_keys, prepend=-1) > 0]  # An allowed repeat is in both sets.
        candidate_counts = len(catalog) - np.bincount(excluded_keys >> 32, minlength=len(test.users))

        if not self.requires_full_count:
            sample_sizes = np.minimum(self.count, candidate_counts)
        elif candidate_counts.max() >= self.count:
            sample_sizes = self.count * (candidate_counts >= self.count)
        else:
            raise DataError(
                t"{Parameter('negatives', self.count)} leaves no user to test: the training set has "
                t"{format_count(len(catalog), 'item')}, and no test user has more than {candidate_counts.max():,} "
                t"unrated among them. Lower it, or omit it to rank the whole catalogue."
            )
        random = np.random.RandomState([self.seed, NEGATIVES_STREAM])
        sampled_keys = _sample_pair_keys(sample_sizes, catalog, excluded_keys, random)
        return CSRPattern(build_indptr(sample_sizes), sampled_keys.astype(np.uint32))  # A key's low half is its item.


def _sample_pair_keys(
    sample_sizes: IntArray, catalog: IntArray, excluded_keys: IntArray, random: np.random.RandomState
) -> IntArray:
    """Sample `sample_sizes[row]` distinct items for each row by rejection. Return sorted (row, item) keys."""
    rows = np.flatnonzero(sample_sizes)
    remaining_counts = sample_sizes[rows]
    sorted_runs = [np.empty(0, np.int64)]
    while len(rows):
        items = catalog[random.randint(len(catalog), size=remaining_counts.sum())]
        keys = np.sort(encode_pairs(np.repeat(rows, remaining_counts), items))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        for rejected_keys in (excluded_keys, *sorted_runs):
            _, is_rejected = find_sorted(rejected_keys, keys)
            keys = keys[~is_rejected]
        remaining_counts = remaining_counts - np.bincount(np.searchsorted(rows, keys >> 32), minlength=len(rows))
        rows = rows[remaining_counts > 0]
        remaining_counts = remaining_counts[remaining_counts > 0]
        # The last few items can take thousands of iterations. Merging only runs of similar size keeps those cheap.
        while sorted_runs and len(sorted_runs[-1]) <= 2 * len(keys):
            keys = np.sort(np.append(sorted_runs.pop(), keys), kind="stable")
        sorted_runs.append(keys)
    return np.sort(np.concatenate(sorted_runs), kind="stable")


@dataclass(frozen=True, eq=False)
class FileNegatives:
    """The negative items of an NCF `.negative` file. Each line is `(user,item)`, followed by that pair's negatives.

    Attributes:
        identifier: A hash of the file's text.
        pair_keys: Each line's user and test item as one key, in ascending order.
        negative_items: A row for each of `pair_keys`.
    """

    path: Path
    identifier: str
    pair_keys: IntArray
    negative_items: CSRPattern

    @classmethod
    def parse(cls, path: Path, text: str, dataset: Dataset) -> Self:
        """Parse `text`, the content of `path`. Its ids are those of `dataset`."""
        user_ids = []
        test_item_ids = []
        negative_ids = []
        row_lengths = []
        for line_number, line in enumerate(text.split("\n"), 1):
            if match := re.match(r"\s*\(([^(),]+),([^(),]+)\)", line):
                user_ids.append(match[1])
                test_item_ids.append(match[2])
                line_ids = line[match.end() :].split()
                negative_ids += line_ids
                row_lengths.append(len(line_ids))
            elif line.strip():
                raise DataError(
                    f"{path}, line {line_number}: a line must start with (user,item), followed by the negative items."
                )

        positions, distinct_ids = pd.factorize(np.array(negative_ids, object))
        items: IndexArray = dataset.get_indices("item", distinct_ids)[positions]
        unknown_count = (items == len(dataset.item_ids)).sum()
        if 2 * unknown_count >= len(items):
            raise DataError(f"Most items in {path} are not in the data. Pass the file that belongs to this split.")

        pair_keys = encode_pairs(dataset.get_indices("user", user_ids), dataset.get_indices("item", test_item_ids))
        order = np.argsort(pair_keys)
        indptr, entries = select_row_entries(build_indptr(np.array(row_lengths)), order)
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
        return cls(path, digest[:8], pair_keys[order], CSRPattern(indptr, items[entries]))

    def describe(self, seeds: Sequence[int]) -> str:
        """Describe the negatives for table notes. They do not depend on `seeds`."""
        return f"the items listed in {self.path.name} ({self.identifier})"

    def select_items(self, test: TestSet, dataset: Dataset) -> CSRPattern:
        """Look up a row of negative items for each test user. The test item is removed from a row that lists it."""
        line_indices, is_listed = find_sorted(self.pair_keys, encode_pairs(test.pair_users, test.queries.items))
        hint = t"Pass the test file that belongs to it with {Parameter('test')}."
        if not is_listed.all():
            missing_count = int((~is_listed).sum())
            user_id = dataset.user_ids[test.pair_users[is_listed.argmin()]]
            raise DataError(
                t"{self.path} has no line for {format_count(missing_count, 'test pair')}, such as one of user "
                t"{quote_value(user_id)}. {hint}"
            )
        if len(line_indices) > len(test.users):
            raise DataError(t"{self.path} supports only one test item for each user. {hint}")

        indptr, entries = select_row_entries(self.negative_items.indptr, line_indices)
        items = self.negative_items.indices[entries]
        is_negative = items != test.queries.items[expand_indptr(indptr)]
        if not is_negative.any():
            raise DataError(f"{self.path} lists no negative items for any test user. Add them after each pair.")
        return CSRPattern(build_indptr(is_negative)[indptr], items[is_negative])


def create_negatives(count_or_path: str, seed: int, dataset: Dataset, encoding: str) -> Negatives:
    """Create the negatives that the config key `negatives` specifies."""
    if not re.fullmatch(r"-?[0-9]+", count_or_path):
        path = Path(count_or_path)
        source = locate_source(path)
        return FileNegatives.parse(path, decode_text(source, source.read_bytes(), encoding), dataset)
    # The length is checked first, because int() rejects a string of thousands of digits.
    if len(count_or_path) > 9 or not 1 <= int(count_or_path) <= MAX_NEGATIVE_COUNT:
        raise ConfigError(t"{Parameter('negatives')} must be a file, or a number from 1 to {MAX_NEGATIVE_COUNT:,}.")
    return SampledNegatives(int(count_or_path), seed, requires_full_count=True)
