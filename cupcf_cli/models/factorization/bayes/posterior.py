"""Running averages of a Markov chain, whose memory does not depend on the number of sweeps."""

import numpy as np

from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.factorization.bayes.sampler import GibbsSampler, SideSampler
from cupcf_cli.models.factorization.bayes.time_biases import Binning

SEGMENT_COUNT = 6
"""The chain is averaged in this many segments, and a prediction is the mean of theirs. One average would not do,
because the factors slowly rotate. That changes no product p·q, but it would blur the averages of p and of q."""


class SideAverages:
    """The posterior means of the users' variables, or of the items'.

    Attributes:
        parameters: For each row and each segment, the factors and then the bias.
        prior_coefficients: For each segment, the coefficients of the prior mean.
        prior_precisions: For each segment, the precision matrix of the prior.
        noise_scales: Each row's relative noise variance, which is the inverse of its weight.
        variances: The variance that each row's parameters add to a typical prediction.
        prior_variance: The same for a row without ratings.
    """

    def __init__(self, side: SideSampler, segment_count: int) -> None:
        row_count, parameter_count = side.parameters.shape
        dtype = side.parameters.dtype
        self.parameters = np.zeros((row_count, segment_count, parameter_count), dtype)
        self.prior_coefficients = np.zeros((segment_count, *side.prior_coefficients.shape), dtype)
        self.prior_precisions = np.zeros((segment_count, parameter_count, parameter_count))
        self.noise_scales = np.zeros(row_count)
        self.variances = np.zeros(row_count)
        self.prior_variance = 0.0

    def add_sample(
        self, side: SideSampler, other_side: SideSampler, segment: int, segment_weight: float, chain_weight: float
    ) -> None:
        """Add the state of `side`, with the given weights in the segment's averages and in the whole chain's."""
        self.parameters[:, segment] += segment_weight * side.means
        self.prior_coefficients[segment] += segment_weight * side.prior_coefficients
        self.prior_precisions[segment] += segment_weight * side.prior_precision
        self.noise_scales += chain_weight / side.weights
        moments = _compute_second_moments(other_side)
        self.variances += chain_weight * np.einsum("ij,ij->i", side.deviations @ moments, side.deviations)
        self.prior_variance += chain_weight * float(np.trace(np.linalg.solve(side.prior_precision, moments)))

    def rescale(self, segment_factors: FloatArray, chain_factor: float) -> None:
        """Keep one segment for each of `segment_factors`, and multiply the sums by those factors and `chain_factor`."""
        segment_count = len(segment_factors)
        factors = segment_factors.astype(self.parameters.dtype)
        self.parameters = self.parameters[:, :segment_count] * factors[:, None]
        self.prior_coefficients = self.prior_coefficients[:segment_count] * factors[:, None, None]
        self.prior_precisions = self.prior_precisions[:segment_count] * factors[:, None, None]
        self.noise_scales *= chain_factor
        self.variances *= chain_factor
        self.prior_variance *= chain_factor


class Posterior:
    """The averages that predictions need, over the sweeps after the burn-in. Time biases are written to `binnings`.

    Attributes:
        noise_variance: The variance of the noise, for a user and an item whose weights are 1.
    """

    def __init__(self, sampler: GibbsSampler, binnings: list[Binning], sample_count: int) -> None:
        segment_count = min(SEGMENT_COUNT, sample_count)
        self._segments = np.arange(sample_count) * segment_count // sample_count
        self._binnings = binnings
        self.users = SideAverages(sampler.users, segment_count)
        self.items = SideAverages(sampler.items, segment_count)
        self.noise_variance = 0.0

    def add_sample(self, sampler: GibbsSampler, sample_index: int) -> None:
        """Add the state of `sampler`. `sample_index` counts the sweeps since the burn-in."""
        segment = int(self._segments[sample_index])
        segment_weight = 1 / int(np.sum(self._segments == segment))
        chain_weight = 1 / len(self._segments)
        self.users.add_sample(sampler.users, sampler.items, segment, segment_weight, chain_weight)
        self.items.add_sample(sampler.items, sampler.users, segment, segment_weight, chain_weight)
        self.noise_variance += chain_weight / sampler.noise_precision
        for binning, bias_sampler in zip(self._binnings, sampler.bias_samplers, strict=True):
            binning.biases[:-1] += chain_weight * bias_sampler.means
            binning.variances[:-1] += chain_weight * bias_sampler.variances
            binning.variances[-1] += chain_weight / bias_sampler.prior_precision

    def truncate(self, sample_count: int) -> None:
        """Convert the partial sums of the first `sample_count` samples, which are all that were added, to averages."""
        added_counts = np.bincount(self._segments[:sample_count])
        segment_factors = np.bincount(self._segments)[: len(added_counts)] / added_counts
        chain_factor = len(self._segments) / sample_count
        self.users.rescale(segment_factors, chain_factor)
        self.items.rescale(segment_factors, chain_factor)
        self.noise_variance *= chain_factor
        for binning in self._binnings:
            binning.biases[:] *= chain_factor
            binning.variances[:] *= chain_factor


def _compute_second_moments(side: SideSampler) -> Array:
    """Average xxᵀ over all ratings, where x is this side's factors and then a 1 for the other side's bias."""
    root_weights: FloatArray = np.sqrt(side.rating_counts / side.rating_counts.sum()).astype(side.parameters.dtype)
    inputs = side.parameters * root_weights[:, None]
    inputs[:, -1] = root_weights
    return np.asarray(inputs.T @ inputs)
