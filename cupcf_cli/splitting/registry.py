"""The splitters that the config key `split` can name."""

from cupcf_cli.config.schema import Config
from cupcf_cli.splitting import (
    given_n,
    held_out_items,
    held_out_users,
    kfold,
    leave_one_out,
    per_user,
    predefined,
    temporal,
)
from cupcf_cli.splitting.base import Splitter

_SPLITTER_TYPES: tuple[type[Splitter], ...] = (
    kfold.KFoldSplitter,
    kfold.SequentialKFoldSplitter,
    predefined.PredefinedSplitter,
    held_out_users.HeldOutUsersSplitter,
    held_out_items.HeldOutItemsSplitter,
    temporal.TemporalSplitter,
    leave_one_out.LeaveOneOutSplitter,
    per_user.PerUserSplitter,
    per_user.PerUserTemporalSplitter,
    given_n.GivenNSplitter,
)
SPLITTERS = {splitter_type.name: splitter_type for splitter_type in _SPLITTER_TYPES}
"""If the keys of a config imply several splitters, the first of them here is chosen."""


def create_splitter(config: Config) -> Splitter:
    """Create the splitter that `config` names, with its first seed."""
    return SPLITTERS[config.split.name].from_config(config)
