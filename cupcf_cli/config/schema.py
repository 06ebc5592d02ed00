"""The default, type and help of every setting. Flags, config keys and keywords are all generated from these.

This module imports nothing heavy, so that `--help` is fast.
"""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Annotated, Any, ClassVar

from cupcf_cli.config.data_entry import DataEntry
from cupcf_cli.config.fields import BOOLEAN, SEED, STRING, ColumnCondition, Integer, Number, OneOf, Option, get_options
from cupcf_cli.config.method_spec import MethodSpec, OptionGrid
from cupcf_cli.errors import ConfigError, Message

DEFAULT_SEED = 42
MAX_VALUE_COUNT = 100

# The groups of flags. Each has a heading in the help, and each command takes the flags of some groups.
DATA_GROUP = "data"
METHODS_GROUP = "methods"
TRAINING_GROUP = "training"
SPLITTING_GROUP = "splitting"
EVALUATION_GROUP = "evaluation"
CONFIG_ONLY_GROUP = "config"


@dataclass(frozen=True)
class Setting(Option):
    """An option of a run.

    Attributes:
        key: Its flat key, if that differs from the name of its field.
        group: The group of its flag, if that differs from its section's `flag_group`.
        metavar: The placeholder for its value in the help.
        is_repeatable: Whether it is a list in a config file, and a flag that may be repeated.
        is_pair: Whether its value is two numbers.
        is_path: Whether a config file gives it relative to the file's directory.
    """

    _: KW_ONLY
    key: str = ""
    group: str = ""
    metavar: str | None = None
    is_repeatable: bool = False
    is_pair: bool = False
    is_path: bool = False

    def convert_value(self, value: Any, name: Message) -> Any:
        """Validate the shape and type of `value`. A repeatable setting also accepts a single value."""
        is_collection = isinstance(value, list | tuple | range | set) or getattr(value, "ndim", 0) == 1
        if not (self.is_repeatable or self.is_pair):
            if self.value_type is not None and (is_collection or isinstance(value, dict)):
                raise ConfigError(t"{name} takes one plain value here, not a list or a mapping.")
            return self.parse_value(value, name)
        elements = list(value) if is_collection else [value]
        if self.is_pair and len(elements) != 2:
            raise ConfigError(t"{name} needs two numbers, as in [1, 5].")
        if not elements:
            raise ConfigError(t"{name} is an empty list. Fill it or remove it.")
        if len(elements) > MAX_VALUE_COUNT and self.value_type is not None:
            raise ConfigError(t"{name} has more values than the limit of {MAX_VALUE_COUNT}. Give fewer.")
        return tuple(self.parse_value(element, name) for element in elements)


_RATING = Number(-1e9, 1e9)


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Which data to read, how to parse it, and how to filter it."""

    flag_group: ClassVar[str] = DATA_GROUP
    sources: Annotated[
        tuple[DataEntry, ...],
        Setting(
            None,
            "A named data set, or a ratings file or directory",
            key="data",
            metavar="NAME|PATH",
            is_repeatable=True,
            is_path=True,
        ),
    ] = (DataEntry("ml-100k"),)
    sheet: Annotated[
        str | None, Setting(STRING, "The sheet to read, if the data is a workbook", metavar="NAME|NUMBER")
    ] = None
    columns: Annotated[
        str | None,
        Setting(
            STRING,
            "The roles of the columns: user,item,-,rating, or matrix, items-matrix, bare-matrix, lists or baskets",
            metavar="ROLES",
        ),
    ] = None
    skip_column: Annotated[
        tuple[str, ...], Setting(STRING, "Ignore this column", metavar="NAME|NUMBER", is_repeatable=True)
    ] = ()
    where: Annotated[
        tuple[str, ...],
        Setting(ColumnCondition(), "Keep only the rows with this value", metavar="COLUMN=VALUE", is_repeatable=True),
    ] = ()
    unrated: Annotated[
        tuple[str, ...],
        Setting(STRING, "Drop this value, as a code for a missing rating", metavar="CODE", is_repeatable=True),
    ] = ()
    dates: Annotated[
        str | None, Setting(OneOf("day-first", "month-first", "year-first"), "How to read a date such as 03/04/2024")
    ] = None
    ordered: Annotated[bool, Setting(BOOLEAN, "The file has no timestamps, but each user's rows are in time order")] = (
        False
    )
    encoding: Annotated[str, Setting(STRING, "Encoding of the input files", metavar="NAME")] = "utf-8"
    user_features: Annotated[
        object, Setting(None, "A table of features with a row for each user", metavar="FILE", is_path=True)
    ] = None
    item_features: Annotated[
        object, Setting(None, "A table of features with a row for each item", metavar="FILE", is_path=True)
    ] = None
    trust: Annotated[
        object, Setting(None, "Trust links between users: truster,trustee[,weight]", metavar="FILE", is_path=True)
    ] = None
    scale: Annotated[
        tuple[float, float] | None,
        Setting(_RATING, "The rating scale, if not the observed one", metavar="MIN MAX", is_pair=True),
    ] = None
    implicit: Annotated[bool, Setting(BOOLEAN, "Treat the rows as implicit feedback, and ignore any ratings")] = False
    positive: Annotated[
        float | None, Setting(_RATING, "Keep the ratings of at least R, as implicit feedback", metavar="R")
    ] = None
    core: Annotated[
        int | None,
        Setting(
            Integer(1, 10**9), "Take the k-core: repeatedly drop users and items with fewer than K ratings", metavar="K"
        ),
    ] = None
    core_of: Annotated[
        str | None,
        Setting(
            OneOf("training", "all"),
            "Which rows count toward --core; by default the training rows under a split by time or --test, else all",
        ),
    ] = None
    allow_repeats: Annotated[
        bool,
        Setting(BOOLEAN, "Treat a repeated pair as a target like any other, and let lists hold the user's own items"),
    ] = False

    @property
    def discards_ratings(self) -> bool:
        """Whether ratings are converted to implicit feedback."""
        return self.implicit or self.positive is not None


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """Which methods to train, and their seeds and tuning budget."""

    flag_group: ClassVar[str] = TRAINING_GROUP
    methods: Annotated[
        tuple[MethodSpec, ...],
        Setting(
            None,
            "A method, such as cupcf:k=50; `cupcf methods` lists them, and the default is cupcf, or cupcf-plus "
            "on implicit data",
            group=METHODS_GROUP,
            metavar="NAME[:KEY=VALUE,...]",
            is_repeatable=True,
        ),
    ] = ()
    options: Annotated[
        OptionGrid,
        Setting(
            None,
            "An option for every method that has it, such as k=10/20/50",
            group=METHODS_GROUP,
            metavar="KEY=VALUE",
            is_repeatable=True,
        ),
    ] = frozendict()
    seeds: Annotated[
        tuple[int, ...],
        Setting(
            SEED,
            "Seed of the splits and models; several repeat an experiment",
            key="seed",
            metavar="N",
            is_repeatable=True,
        ),
    ] = (DEFAULT_SEED,)
    trials: Annotated[
        int | None, Setting(Integer(1, 10_000), "Tune every method's hyperparameters, with N trials each", metavar="N")
    ] = None
    min_votes: Annotated[
        int | None,
        Setting(Integer(1, 10**9), "Rank by predicted rating, among the items with at least N votes", metavar="N"),
    ] = None
    device: Annotated[
        str | None, Setting(OneOf("cpu", "cuda"), "Where the methods that have the option `device` run; by default cpu")
    ] = None

    @property
    def run_params(self) -> dict[str, int | str]:
        """The settings that are passed to every method that has an option of that name and does not set it."""
        params: dict[str, int | str] = {"seed": self.seeds[0]}
        if self.min_votes:
            params["min_votes"] = self.min_votes
        if self.device:
            params["device"] = self.device
        return params


@dataclass(frozen=True, kw_only=True)
class SplitConfig:
    """How to divide the data into training and test rows."""

    flag_group: ClassVar[str] = SPLITTING_GROUP
    name: Annotated[str, Setting(STRING, "How to split", key="split", metavar="NAME")] = "shuffled"
    folds: Annotated[int, Setting(Integer(1, 1000), "Number of folds, or of time windows (1)", metavar="N")] = 5
    only_fold: Annotated[
        int | None, Setting(Integer(1, 10**6), "Run only this fold of each condition", metavar="N")
    ] = None
    test: Annotated[
        object, Setting(None, "A test file; the data is then the training set", metavar="PATH", is_path=True)
    ] = None
    history: Annotated[
        object, Setting(None, "The test users' input rows, on which no model trains", metavar="PATH", is_path=True)
    ] = None
    validation: Annotated[
        object, Setting(None, "With --test, your own validation rows", metavar="PATH", is_path=True)
    ] = None
    validation_history: Annotated[
        object, Setting(None, "The validation users' input rows", metavar="PATH", is_path=True)
    ] = None
    test_sheet: Annotated[
        str | None, Setting(STRING, "The sheet to read, if the test file is a workbook", metavar="NAME|NUMBER")
    ] = None
    test_columns: Annotated[
        str | None,
        Setting(STRING, "The roles of the columns of the test, history and validation files", metavar="ROLES"),
    ] = None
    holdout: Annotated[
        float,
        Setting(
            Number(0, 1, min_open=True, max_open=True),
            "Test on this fraction of the latest ratings, or of each user's",
            metavar="X",
        ),
    ] = 0.2
    test_users: Annotated[
        float, Setting(Number(0, 1e9, min_open=True), "Hold out this number or fraction of the users", metavar="X")
    ] = 0.1
    cut: Annotated[
        tuple[str, ...],
        Setting(
            STRING,
            "Test on all rows from this date or timestamp on; several give adjacent windows",
            metavar="DATE|NUMBER",
            is_repeatable=True,
        ),
    ] = ()
    target: Annotated[
        str | None, Setting(OneOf("last"), "Test only each user's last test row, with the earlier ones as input")
    ] = None
    unknown_users: Annotated[
        bool, Setting(BOOLEAN, "Also test users who have no training rating, in a time, official or files split")
    ] = False
    given: Annotated[
        tuple[int | None, ...],
        Setting(
            Integer(0, 10**6),
            "Keep N ratings of each test user for training",
            none_keyword="all",
            metavar="N|all",
            is_repeatable=True,
        ),
    ] = ()
    train_share: Annotated[
        tuple[float, ...],
        Setting(
            Number(0, 1, min_open=True),
            "Train on this fraction of the training ratings",
            metavar="X",
            is_repeatable=True,
        ),
    ] = (1.0,)


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """What to measure."""

    flag_group: ClassVar[str] = EVALUATION_GROUP
    refit: Annotated[
        bool, Setting(BOOLEAN, "Whether tested models are also trained on the validation ratings; they are by default")
    ] = True
    ranking: Annotated[
        tuple[str, ...],
        Setting(
            OneOf("test-items", "catalogue", "none"),
            "The candidates for top-N lists; by default test-items, or catalogue where ratings cannot be predicted",
            is_repeatable=True,
        ),
    ] = ()
    top_n: Annotated[
        tuple[int, ...], Setting(Integer(1, 10**6), "Length of the lists", metavar="N", is_repeatable=True)
    ] = (
        5,
        10,
        15,
        20,
        30,
    )
    like: Annotated[
        tuple[float, ...],
        Setting(
            _RATING,
            "Relevance threshold: the lowest relevant rating, T; by default 3 and 4 of 5",
            metavar="T",
            is_repeatable=True,
        ),
    ] = ()
    rounding: Annotated[str, Setting(OneOf("half-up", "none"), "Rounding of predictions, before T applies")] = "half-up"
    negatives: Annotated[
        str | None,
        Setting(
            STRING,
            "Also rank each test item among N sampled items, or among those in an NCF .negative file",
            metavar="N|FILE",
            is_path=True,
        ),
    ] = None
    covered: Annotated[bool, Setting(BOOLEAN, "Also report errors without the pairs that needed a fallback")] = False
    by_profile: Annotated[
        bool, Setting(BOOLEAN, "Also report errors and list metrics by the user's number of training ratings")
    ] = False
    by_popularity: Annotated[bool, Setting(BOOLEAN, "Also report the recall of head items and of tail items")] = False
    timings: Annotated[bool, Setting(BOOLEAN, "Also measure each method's training time and inference time")] = False
    reference: Annotated[
        str | None, Setting(STRING, "The baseline of relative improvements, if not the first method", metavar="LABEL")
    ] = None
    metric: Annotated[
        tuple[str, ...],
        Setting(
            STRING,
            "A metric, such as rmse, ndcg@10 or ndcg[6-10]@10; the first orders the methods",
            metavar="NAME[@N]",
            is_repeatable=True,
        ),
    ] = ()
    published: Annotated[
        str | None,
        Setting(STRING, "A table of published values to show beside the results", metavar="FILE", is_path=True),
    ] = None
    draws: Annotated[
        int,
        Setting(
            Integer(0, 100_000),
            "Number of random draws under the relativeness paper's protocol",
            group=CONFIG_ONLY_GROUP,
        ),
    ] = 0
    draw_users: Annotated[int, Setting(Integer(2, 10**6), "Users in each draw", group=CONFIG_ONLY_GROUP)] = 20
    draw_pairs: Annotated[int, Setting(Integer(1, 10**6), "Held-out pairs in each draw", group=CONFIG_ONLY_GROUP)] = 50
    plugin_metrics: Mapping[Any, Any] = frozendict()
    """Each `Metric` of the call's plug-ins, with its function. It is not a setting."""


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig:
    """Where work items run. It changes no result, so it has no config keys."""

    jobs: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    """All settings, in sections. Flags, config files and keywords name them by flat keys; see docs/config.md."""

    data: DataConfig = DataConfig()
    training: TrainingConfig = TrainingConfig()
    split: SplitConfig = SplitConfig()
    evaluation: EvaluationConfig = EvaluationConfig()
    execution: ExecutionConfig = ExecutionConfig()

    def get_value(self, key: str) -> Any:
        """Return the value of the setting `key`."""
        section_name, field_name = _FIELD_PATHS[key]
        return getattr(getattr(self, section_name), field_name)

    def with_values(self, **values: Any) -> Config:
        """Return a copy with the settings of these keys replaced. The values must already be validated."""
        sections: dict[str, Any] = {}
        for key, value in values.items():
            section_name, field_name = _FIELD_PATHS[key]
            section = sections.get(section_name, getattr(self, section_name))
            sections[section_name] = replace(section, **{field_name: value})
        return replace(self, **sections)


def _iterate_settings() -> Iterator[tuple[str, tuple[str, str], Setting]]:
    """Yield each setting's key, its section and field in `Config`, and its declaration with the group filled in."""
    for section in fields(Config):
        section_type: Any = section.type
        for field_name, setting in get_options(section_type).items():
            assert isinstance(setting, Setting)
            group = setting.group or section_type.flag_group
            yield setting.key or field_name, (section.name, field_name), replace(setting, group=group)


_FIELD_PATHS = {key: path for key, path, _ in _iterate_settings()}
SETTINGS = {key: setting for key, _, setting in _iterate_settings()}

SPLIT_FILE_KEYS = ("test", "history", "validation", "validation_history")
"""The files of a predefined split, besides the data."""
PER_DATASET_KEYS = (
    *(key for key, (section_name, _) in _FIELD_PATHS.items() if section_name == "data" and key != "data"),
    *SPLIT_FILE_KEYS,
    "test_sheet",
    "test_columns",
    "like",
    "negatives",
)
"""The settings that an entry of `data` may override."""


def get_flag_name(key: str) -> str:
    """Return the command-line flag of the setting `key`."""
    return "--" + {"methods": "method", "options": "option", "plugins": "plugin"}.get(key, key).replace("_", "-")
