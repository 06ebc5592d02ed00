"""A first-order Markov chain over items, which is sequential rules with a window of 1."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.models.model import Model
from cupcf_cli.models.registry import register
from cupcf_cli.models.sequential.base import SequentialRanker
from cupcf_cli.models.sequential.rules import TransitionModel, count_transitions
from cupcf_cli.parallel.context import Context


@register("markov", status="S")
@dataclass(frozen=True, kw_only=True)
class Markov(SequentialRanker):
    """A first-order Markov chain: transition counts from the user's last item. Ties go to the more popular item."""

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        return TransitionModel(train, count_transitions(train, self, np.ones(1), context))
