"""The method `bayes-mf`, and its fitted model."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, OneOf, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.arrays import sum_by_key
from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, expand_indptr
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.base import Capabilities
from cupcf_cli.models.factorization.bayes.features import PatternEncoder, PriorEncoder
from cupcf_cli.models.factorization.bayes.posterior import Posterior, SideAverages
from cupcf_cli.models.factorization.bayes.regression import RowRegressions
from cupcf_cli.models.factorization.bayes.sampler import GibbsSampler, SideSampler, augment_items, augment_users
from cupcf_cli.models.factorization.bayes.time_biases import TimeBiases
from cupcf_cli.models.factorization.products import compute_factor_cosines, compute_pair_products
from cupcf_cli.models.iterative import (
    EarlyStoppingEpochs,
    Epochs,
    IterativeMethod,
    ModelFactory,
    ScheduleEpochs,
    ValidationInterval,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.rating import RatingMethod, RatingModel
from cupcf_cli.models.registry import register
from cupcf_cli.models.side_features import FeatureUse
from cupcf_cli.models.sizing import build_compact_indices, select_dtype
from cupcf_cli.parallel.context import Context

AUTO_FACTORS = frozendict({0: 6, 5: 14, 40: 30})
"""`factors=auto`, by the minimum ratings per user and item. With two bias columns, these fill whole SIMD vectors."""
FEATURES_PER_FACTOR = 4
MAX_FEATURES = 64
BURN_IN_FRACTION = 1 / 6
MAX_FLOAT64_RATINGS = 200_000
COLD_START_PENALTY = 10.0
SLOPE_PENALTY = 60.0
"""The ridge penalty on a user's slopes is this times their number. It was selected on validation splits of ML-100k."""


@register("bayes-mf")
@dataclass(frozen=True, kw_only=True)
class BayesianFactorization(IterativeMethod, RatingMethod):
    """Bayesian matrix factorization by Gibbs sampling, with an 80% prediction interval.

    The posterior mean of b_u + c_i + p_u·q_i, plus biases for time bins if the data has timestamps.
    The prior mean of (p_u, b_u) is a regression on which items u rated, and likewise for i.
    With features=use, the user and item features join those regressions, and each user has a slope for each
    item feature.
    Each user and each item has its own noise variance.
    An epoch is one sweep, and the first sixth of schedule_epochs is burn-in.
    """

    factors: Annotated[
        int | None,
        Option(
            Integer(1, 254),
            "Number of latent factors; auto depends on the density",
            none_keyword="auto",
            search_domain=Range(4, 64),
        ),
    ] = None
    epochs: Epochs = 60
    schedule_epochs: ScheduleEpochs = None
    early_stopping_epochs: EarlyStoppingEpochs = 50
    validation_interval: ValidationInterval = 10
    times: Annotated[
        str,
        Option(
            OneOf("training", "use", "ignore"),
            "training: fit on the training timestamps; use: also read each test rating's timestamp; or ignore",
        ),
    ] = "training"
    features: FeatureUse = "ignore"
    seed: Annotated[int, Option(SEED, "Seed of the sampler")] = 42

    @property
    def capabilities(self) -> Capabilities:
        return replace(
            super().capabilities,
            has_intervals=True,
            uses_test_timestamps=self.times == "use",
            side_inputs=frozenset(["user_features", "item_features"] if self.features == "use" else []),
        )

    @property
    def min_epochs(self) -> int:
        return int(self.total_epochs * BURN_IN_FRACTION) + 1

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        density = len(train.values) / (train.population + train.catalogue_size)
        return {"factors": max(count for min_density, count in AUTO_FACTORS.items() if density >= min_density)}

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        factor_count = self.factors or int(self.get_auto_values(train)["factors"])
        feature_count = min(FEATURES_PER_FACTOR * factor_count, MAX_FEATURES)
        dtype = select_dtype(train) if len(train.values) <= MAX_FLOAT64_RATINGS else np.float32
        by_user = _drop_unrated(train.by_user, train.item.size)
        by_item = _drop_unrated(train.by_item, train.user.size)

        def create_encoder(pattern: CSRPattern, column_count: int, counts: FloatArray, features: Any) -> PriorEncoder:
            pattern_encoder = PatternEncoder(pattern, column_count, feature_count, self.seed, dtype, context)
            return PriorEncoder(pattern_encoder, pattern, counts, features, self.seed, context)

        user_features = train.user_features if self.features == "use" else None
        item_features = train.item_features if self.features == "use" else None
        user_encoder = create_encoder(by_user, train.catalogue_size, train.user.size, user_features)
        item_encoder = create_encoder(by_item, train.population, train.item.size, item_features)

        rng = np.random.default_rng(self.seed)
        users = SideSampler(by_user, user_encoder.training_inputs, factor_count, rng)
        items = SideSampler(by_item, item_encoder.training_inputs, factor_count, rng)
        rating_std = float(train.values.std()) if np.ptp(train.values) else 0.0
        ratings = by_user.with_values((train.values - train.mean) / (rating_std or 1))
        time_biases = TimeBiases(train)
        groupings = [] if self.times == "ignore" else time_biases.initialize_binnings(train)
        sampler = GibbsSampler(ratings, train.rating_indices_by_item, users, items, groupings, rng)

        burn_in = self.min_epochs - 1
        running_posterior = Posterior(sampler, time_biases.binnings, self.total_epochs - burn_in)

        def build_model(sample_count: int) -> Model:
            posterior = running_posterior
            biases = time_biases
            if sample_count < self.total_epochs - burn_in:  # The chain may continue, so its sums must stay unchanged.
                posterior, biases = copy.deepcopy((running_posterior, time_biases))
                posterior.truncate(sample_count)
            # A rating without a timestamp gets the mean time bias of its user and item, as part of their static biases.
            biases.fit_means(train, groupings)
            posterior.users.parameters[..., -1] += biases.user_means[train.user.size > 0, None]
            posterior.items.parameters[..., -1] += biases.item_means[train.item.size > 0, None]
            return BayesianModel(train, posterior, user_encoder, item_encoder, biases, rating_std, self.min_votes)

        for sweep in range(self.total_epochs):
            sampler.run_sweep(sweep, context)
            if sweep >= burn_in:
                running_posterior.add_sample(sampler, sweep - burn_in)
            yield partial(build_model, sweep + 1 - burn_in)


def _drop_unrated(pattern: CSRPattern, column_counts: FloatArray) -> CSRPattern:
    """Remove the empty rows and columns of `pattern`."""
    return CSRPattern(np.unique(pattern.indptr), build_compact_indices(column_counts).take(pattern.indices))


class SideEstimates:
    """`SideAverages` at compact indices, followed by the prior of each user or item that has only side features.

    The last entry is the prior of all those with neither ratings nor features.
    """

    def __init__(self, averages: SideAverages, encoder: PriorEncoder, rating_counts: FloatArray) -> None:
        self.has_features = encoder.has_features
        self._encoder = encoder
        self._prior_coefficients = averages.prior_coefficients

        # The prior's coefficients of the side features hold only what the rating pattern does not explain. Rows
        # without ratings have no pattern, so they get a ridge regression of the parameters on the features alone.
        # It weights each row by its rating count, as the test ratings do.
        self._cold_inputs = np.pad(encoder.side_coordinates, ((0, 0), (0, 1)), constant_values=1)
        is_rated = rating_counts > 0
        inputs = self._cold_inputs[is_rated]
        weighted_inputs = inputs.T * rating_counts[is_rated] / rating_counts[is_rated].mean()
        gram = weighted_inputs @ inputs + COLD_START_PENALTY * np.eye(inputs.shape[1])
        self._cold_coefficients = np.linalg.solve(gram, weighted_inputs @ averages.parameters.swapaxes(0, 1))

        prior_indices = np.append(np.flatnonzero(self.has_features & ~is_rated), len(rating_counts) - 1)
        prior_count = len(prior_indices)
        empty_rows = CSRPattern(np.zeros(prior_count + 1, np.int64), np.empty(0, np.uint32))
        prior_means = self.compute_prior_means(empty_rows, prior_indices)
        self.compact_indices = build_compact_indices(rating_counts)
        self.compact_indices[~is_rated] += prior_count - 1
        self.compact_indices[prior_indices] = len(averages.parameters) + np.arange(prior_count)
        self.parameters = np.concatenate([averages.parameters, prior_means.swapaxes(0, 1)])
        self.noise_scales = np.append(averages.noise_scales, np.full(prior_count, averages.noise_scales.mean()))
        self.variances = np.append(averages.variances, np.full(prior_count, averages.prior_variance))

    def compute_prior_means(self, pattern: CSRPattern, indices: IndexArray) -> Array:
        """Compute each segment's prior means for rows of ratings. `indices` out of range have no side features."""
        indices = indices.clip(max=len(self.has_features) - 1)
        prior_means = self._encoder.encode(pattern, indices) @ self._prior_coefficients
        is_cold = (np.diff(pattern.indptr) == 0) & self.has_features[indices]
        prior_means[:, is_cold] = self._cold_inputs[indices[is_cold]] @ self._cold_coefficients
        return np.asarray(prior_means)


class BayesianModel(RatingModel):
    """Concatenates the factors of all segments of the chain, so that a prediction is one dot product."""

    def __init__(
        self,
        train: TrainingSet,
        posterior: Posterior,
        user_encoder: PriorEncoder,
        item_encoder: PriorEncoder,
        time_biases: TimeBiases,
        rating_std: float,
        min_votes: int | None,
    ) -> None:
        super().__init__(train)
        self.min_votes = min_votes
        self._time_biases = time_biases
        self._rating_std = rating_std
        self._noise_variance = posterior.noise_variance
        self._prior_precisions = posterior.users.prior_precisions
        self._users = SideEstimates(posterior.users, user_encoder, train.user.size)
        self._items = SideEstimates(posterior.items, item_encoder, train.item.size)
        item_vectors = augment_items(self._items.parameters)
        self._item_vectors = item_vectors.reshape(len(item_vectors), -1)[self._items.compact_indices]
        self._slope_inputs = None
        if item_encoder.side_coordinates.size:
            self._slope_inputs = np.pad(item_encoder.side_coordinates, ((0, 0), (0, 1)))  # Each item's bias is 0.
            self._item_vectors = np.hstack([self._item_vectors, augment_items(self._slope_inputs)])
        self.nbytes = self._users.parameters.nbytes + self._items.parameters.nbytes + self._item_vectors.nbytes

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        rows = queries.row_indices
        items = queries.items
        offsets, variances = self._time_biases.predict_offsets_and_variances(
            users.training_indices.take(rows), items, queries.timestamps
        )
        standardized = compute_pair_products(self._get_user_vectors(users), self._item_vectors, rows, items) + offsets

        noise_scales, user_variances = self._get_user_variances(users)
        compact_items = self._items.compact_indices.take(items)
        variances += self._noise_variance * noise_scales.take(rows) * self._items.noise_scales.take(compact_items)
        variances += user_variances.take(rows) + self._items.variances.take(compact_items)

        values = self.train.mean + self._rating_std * standardized
        votes = self._count_votes(users, rows, items)
        return Prediction.from_unclipped(values, votes, self.train.scale, self._rating_std * np.sqrt(variances))

    def score(self, users: UserBatch) -> Scores:
        rows = np.arange(len(users), dtype=np.uint32)
        votes = self._count_votes(users, rows[:, None], np.arange(self.train.n_items, dtype=np.uint32))
        standardized = np.asarray(self._get_user_vectors(users) @ self._item_vectors.T, np.float64)
        return self.to_scores(self.train.mean + self._rating_std * standardized, votes)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        item_factors = self._items.parameters[self._items.compact_indices, :, :-1]
        return compute_factor_cosines(item_factors.reshape(len(item_factors), -1), items)

    def _count_votes(self, users: UserBatch, rows: IndexArray, items: IndexArray) -> Array:
        """Count a vote from each of the item's raters, or one from its features. The user needs ratings or features."""
        item_votes = np.maximum(self.train.item.size, self._items.has_features)
        has_input = (users.history_sizes > 0) | self._users.has_features.take(users.training_indices, mode="clip")
        return np.asarray(item_votes.take(items) * has_input.take(rows))

    def _get_user_vectors(self, users: UserBatch) -> Array:
        """Return the rows whose product with `_item_vectors` is the mean prediction over the segments."""
        if users.is_fitted:
            parameters = self._users.parameters[self._users.compact_indices[users.indices]]
        else:
            parameters = self._fold_in(users)
        vectors = augment_users(parameters)
        vectors = np.asarray(vectors.reshape(len(vectors), -1) / vectors.shape[1])
        if self._slope_inputs is None:
            return vectors
        return np.hstack([vectors, augment_users(self._fit_slopes(users, vectors, self._slope_inputs))])

    def _fit_slopes(self, users: UserBatch, factor_vectors: Array, inputs: Array) -> Array:
        """Regress each user's residuals on the item features, for preferences that the few factors do not span."""
        ratings = self._standardize(users.ratings)
        vectors = np.pad(factor_vectors, ((0, 0), (0, self._item_vectors.shape[1] - factor_vectors.shape[1])))
        predictions = compute_pair_products(vectors, self._item_vectors, expand_indptr(ratings.indptr), ratings.indices)
        residuals = ratings._replace(data=(ratings.data - predictions).astype(inputs.dtype))
        item_count, size = inputs.shape
        zeros = np.zeros((len(users), size), inputs.dtype)
        regressions = RowRegressions.create(
            residuals, inputs, np.ones(item_count), np.ones(len(users)), SLOPE_PENALTY * size * np.eye(size), zeros
        )
        slopes, _ = regressions.solve(zeros, Context())
        return slopes

    def _standardize(self, ratings: CSRMatrix) -> CSRMatrix:
        values = (ratings.data - self.train.mean) / (self._rating_std or 1)
        return ratings._replace(data=values.astype(self._item_vectors.dtype))

    def _fold_in(self, users: UserBatch) -> Array:
        """Compute new users' posterior means in each segment, given that segment's items and prior."""
        indptr, items, standardized = self._standardize(users.ratings)
        ratings = CSRPattern(indptr, self._items.compact_indices.take(items)).with_values(standardized)
        known_ratings = ratings.filter_entries(self.train.item.size.take(items) > 0)
        known_pattern = CSRPattern(known_ratings.indptr, known_ratings.indices)
        segment_priors = self._users.compute_prior_means(known_pattern, users.training_indices)
        user_weights = np.full(len(users), 1 / self._noise_variance / self._users.noise_scales[-1])
        item_weights = 1 / self._items.noise_scales

        segment_means = []
        for segment, prior_precision in enumerate(self._prior_precisions):
            item_parameters = self._items.parameters[:, segment]
            prior_means = segment_priors[segment]
            regressions = RowRegressions.create(
                ratings, item_parameters, item_weights, user_weights, prior_precision, prior_means
            )
            means, _ = regressions.solve(np.zeros_like(prior_means), Context())
            segment_means.append(means)
        return np.stack(segment_means, axis=1)

    def _get_user_variances(self, users: UserBatch) -> tuple[FloatArray, FloatArray]:
        """Return noise scales and parameter variances. A new user's variance is that of users with as many ratings."""
        estimates = self._users
        if users.is_fitted:
            indices = estimates.compact_indices[users.indices]
            return estimates.noise_scales[indices], estimates.variances[indices]
        rating_counts, groups, group_sizes = np.unique(self.train.user.size, return_inverse=True, return_counts=True)
        variance_sums = sum_by_key(groups, estimates.variances[estimates.compact_indices], len(rating_counts))
        variances = np.interp(users.history_sizes, rating_counts, variance_sums / group_sizes)
        return np.full(len(users), estimates.noise_scales[-1]), variances
