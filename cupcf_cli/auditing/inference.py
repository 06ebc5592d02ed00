"""Infer which protocol variants fit a published table, and which choices the table identifies."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal, Self

import numpy as np
lazy from scipy import special

from cupcf_cli.auditing.estimates import VariantGrid
from cupcf_cli.auditing.likelihood import Likelihoods, compute_likelihoods
from cupcf_cli.auditing.variants import SPLIT_CHOICES, STANDARD_CHOICES, Choices, ProtocolVariant
from cupcf_cli.kernels.types import BoolArray, FloatArray

FIT_SIGNIFICANCE_LEVEL = 0.001
"""A variant is rejected if other folds would give a table this far from it less often than this."""
FIT_LIKELIHOOD_RATIO = 1000
"""It is also rejected if another is this many times as likely."""
CLEAR_LIKELIHOOD_RATIO = 100
"""A rejected variant is clearly less likely if another is this many times as likely, allowing for untried causes."""

type Verdict = Literal["sound", "flawed", "none"]


@dataclass(frozen=True)
class AuditResult:
    """Every protocol variant of one table. Those that fit come first, and then the more likely ones.

    Attributes:
        grid: The table's cells, and the choices that were tried.
        variants: Each has a value for all the choices, including those without effect.
        values: The means over the folds, as variants × cells.
        distances: The root mean square of each variant's differences from the table. NaN if a value is undefined.
        tolerances: The largest distance, in the direction of those differences, at which the variant would fit.
        log_likelihoods: The log likelihood of the table under each variant, minus the highest one.
        fit_mask: Which variants fit.
        plausible_mask: Which variants fit, or are not clearly less likely once untried causes are allowed for.
    """

    grid: VariantGrid
    variants: list[ProtocolVariant]
    values: FloatArray
    distances: FloatArray
    tolerances: FloatArray
    log_likelihoods: FloatArray
    fit_mask: BoolArray
    plausible_mask: BoolArray

    @classmethod
    def from_grid(cls, grid: VariantGrid, resolutions: FloatArray) -> Self:
        """Compare the variants with the table. `resolutions` has the unit of each cell's last printed digit."""
        variants = [ProtocolVariant(row | estimate.split) for estimate in grid.estimates for row in grid.variants]
        values = np.concatenate([estimate.means for estimate in grid.estimates])
        residuals = values - [cell.value for cell in grid.cells]
        distances = np.sqrt((residuals**2).mean(axis=1)).round(10)
        terms = [
            compute_likelihoods(estimate, estimate_residuals, resolutions)
            for estimate, estimate_residuals in zip(
                grid.estimates, np.split(residuals, len(grid.estimates)), strict=True
            )
        ]
        likelihoods = Likelihoods(*np.concatenate(terms, axis=1))
        log_likelihoods = _subtract_maximum(-(likelihoods.squared_norms + likelihoods.log_determinants) / 2)

        # The authors may have used our very folds, so a variant that gives every printed digit is never rejected.
        exact_mask = (abs(residuals) <= resolutions / 2 + 1e-9).all(axis=1)
        tolerances = _compute_tolerances(distances, likelihoods.squared_norms, log_likelihoods, len(grid.cells))
        tolerances[exact_mask] = np.fmax(tolerances, np.fmax(distances, resolutions.min() / 2))[exact_mask]
        fit_mask = distances <= tolerances
        plausible_mask = fit_mask | _is_likely(_subtract_maximum(-likelihoods.untried_deviances / 2))
        valid_mask = np.array([not variant.flaws for variant in variants])
        if not (fit_mask & valid_mask).any() and (len(grid.cells) == 1 or (plausible_mask & valid_mask).any()):
            tolerances[fit_mask] = np.nan  # A flaw is offered as the only explanation only if the evidence is clear.
            fit_mask[:] = False

        order = np.lexsort((-log_likelihoods, ~(exact_mask & fit_mask), ~fit_mask))
        return cls(
            grid=grid,
            variants=[variants[index] for index in order.tolist()],
            values=values[order],
            distances=distances[order],
            tolerances=tolerances[order],
            log_likelihoods=log_likelihoods[order],
            fit_mask=fit_mask[order],
            plausible_mask=plausible_mask[order],
        )

    @cached_property
    def valid_mask(self) -> BoolArray:
        """Which variants have no flaw."""
        return np.array([not variant.flaws for variant in self.variants])

    @cached_property
    def fitting_variants(self) -> list[ProtocolVariant]:
        """The variants that fit."""
        return list(compress(self.variants, self.fit_mask))

    @property
    def best_valid_index(self) -> int:
        """The index of the first valid variant, or 0 if there is none."""
        return int(self.valid_mask.argmax())

    @property
    def verdict(self) -> Verdict:
        """Whether a valid variant fits ("sound"), only a flawed one does, or none does."""
        if (self.fit_mask & self.valid_mask).any():
            return "sound"
        return "flawed" if self.fitting_variants else "none"

    @cached_property
    def plausible_values(self) -> Choices:
        """The values of each choice that occur in a plausible variant. There are none unless some variant fits."""
        variants = list(compress(self.variants, self.plausible_mask)) if self.fitting_variants else []
        plausible_values = {
            name: tuple(value for value in values if any(variant[name] == value for variant in variants))
            for name, values in self.grid.choices.items()
        }
        for name, value in self.grid.unsupported_values.items():
            if STANDARD_CHOICES[name][0] in plausible_values.get(name, ()):
                plausible_values[name] += (value,)  # A value that was not run cannot be told from the default.
        return plausible_values

    @cached_property
    def identified(self) -> dict[str, str]:
        """The value of each choice on which all plausible variants agree. A single number identifies none."""
        return {
            name: values[0]
            for name, values in self.plausible_values.items()
            if len(values) == 1 and name not in SPLIT_CHOICES and len(self.grid.cells) > 1
        }

    @cached_property
    def valid_range(self) -> list[list[float]]:
        """The minimum of each cell over the valid variants, and then the maximum of each."""
        valid_values = self.values[self.valid_mask]
        return [extremum.reduce(valid_values, initial=np.nan).tolist() for extremum in (np.fmin, np.fmax)]


def _compute_tolerances(
    distances: FloatArray, squared_norms: FloatArray, log_likelihoods: FloatArray, cell_count: int
) -> FloatArray:
    """Scale `distances` to where the χ² test or the likelihood ratio would reject each variant."""
    likelihood_limits = squared_norms + 2 * (log_likelihoods + math.log(FIT_LIKELIHOOD_RATIO))
    limits = np.clip(likelihood_limits, 0, special.chdtri(cell_count, FIT_SIGNIFICANCE_LEVEL))
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(distances * np.sqrt(limits / squared_norms))


def _subtract_maximum(log_likelihoods: FloatArray) -> FloatArray:
    """Round too, so that equivalent variants tie on every processor and the one nearer the defaults comes first."""
    return np.asarray(log_likelihoods - np.fmax.reduce(log_likelihoods)).round(4)


def _is_likely(relative_log_likelihoods: FloatArray) -> BoolArray:
    return np.asarray(relative_log_likelihoods >= -math.log(CLEAR_LIKELIHOOD_RATIO))
