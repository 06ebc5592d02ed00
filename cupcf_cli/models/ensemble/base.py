"""The base class of ensembles, and the recursion that combines their base methods' outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cupcf_cli.config.fields import SearchSpace
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.models.base import Method, Task
from cupcf_cli.models.composite import CompositeMethod
from cupcf_cli.models.prediction import Prediction


@dataclass(frozen=True, kw_only=True)
class Ensemble(CompositeMethod):
    """A method that combines its members' outputs. By default it has one member for each task, and forwards that."""

    def get_search_space(self, task: Task) -> SearchSpace:
        """Merge the members' spaces. If several have an option, they share one value from the first one's range."""
        members = reversed(self.get_members(task))
        return {**member.drop_fixed_params(member.method.get_search_space(task)) for member in members}

    def combine_predictions(self, member_predictions: Sequence[Prediction], scale: Scale) -> Prediction:
        """Combine the predictions of `get_members(Task.RATING_PREDICTION)`."""
        (prediction,) = member_predictions
        return prediction

    def combine_scores(self, member_scores: Sequence[Scores], users: UserBatch) -> Scores:
        """Combine the scores of `get_members(Task.RANKING)`."""
        (scores,) = member_scores
        return scores


def combine_base_predictions(method: Method, base_predictions: Mapping[Method, Prediction], scale: Scale) -> Prediction:
    """Compute the predictions of `method` from those of its base methods."""
    if not isinstance(method, Ensemble):
        return base_predictions[method]
    members = method.get_members(Task.RATING_PREDICTION)
    member_predictions = [combine_base_predictions(member.method, base_predictions, scale) for member in members]
    return method.combine_predictions(member_predictions, scale)


def combine_base_scores(method: Method, base_scores: Mapping[Method, Scores], users: UserBatch) -> Scores:
    """Compute the scores of `method` from those of its base methods."""
    if not isinstance(method, Ensemble):
        return base_scores[method]
    members = method.get_members(Task.RANKING)
    member_scores = [combine_base_scores(member.method, base_scores, users) for member in members]
    return method.combine_scores(member_scores, users)
