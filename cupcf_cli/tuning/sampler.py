"""Propose hyperparameters with Optuna's TPE sampler. Optuna is imported only when a search starts."""

import itertools
import math
import random
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

lazy import optuna

from cupcf_cli.config.fields import Integer, Option, Range, SearchSpace
from cupcf_cli.tuning.base import Params

MAX_TPE_ATTEMPTS = 4
"""After this many duplicate proposals in a row, an untried point is drawn at random."""

_logging_lock = threading.Lock()


class Sampler:
    """Propose distinct points of a search space, and learn from their losses.

    The same seed and losses give the same points. A proposed point is a running Optuna trial until its loss is
    reported, so the constant liar steers the rest of its batch away from it.

    Args:
        space: The range or the values of each searched option.
        options: The options, whose types say which ranges are of integers.
        auto_values: The value that `auto` resolves to for each option. The two count as the same point.
        trial_count: The budget of the search.
        seed: The seed of the proposals.
    """

    def __init__(
        self, space: SearchSpace, options: Mapping[str, Option], auto_values: Params, trial_count: int, seed: int
    ) -> None:
        self._space = space
        self._integer_names = {name for name in space if isinstance(options[name].value_type, Integer)}
        self._auto_values = auto_values
        self._random = random.Random(seed)
        self._is_exhausted = False
        self._trials: dict[tuple[Any, ...], optuna.Trial | None] = {}
        """The Optuna trial of every proposed point, or None for a point outside the space."""
        with _silence_optuna():
            # The startup trials are random. Limiting them to a third of the budget leaves the rest for TPE.
            startup_count = min(10, max(3, trial_count // 3))
            tpe = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=startup_count, multivariate=True, constant_liar=True
            )
            self._study = optuna.create_study(sampler=tpe)
            self._distributions = {name: self._create_distribution(name) for name in space}

    def add_point(self, params: Params) -> None:
        """Start a trial at `params`, which may be outside the space, as a method's defaults can be."""
        key = self._get_key(params)
        self._trials[key] = None
        with suppress(ValueError), _silence_optuna():
            self._study.enqueue_trial({name: self._encode_value(name, params[name]) for name in self._space})
            self._trials[key] = self._study.ask(self._distributions)

    def propose_points(self, count: int) -> list[Params]:
        """Start `count` trials at untried points, or fewer if the space has no more."""
        points = []
        for _ in range(count):
            if not self._is_exhausted and (params := self._propose_tpe_point() or self._propose_random_point()):
                points.append(params)
        return points

    def report_losses(self, points: Sequence[Params], losses: Sequence[float]) -> None:
        """Finish the trials at `points`. A NaN loss counts as the worst, so that TPE avoids its region."""
        with _silence_optuna():
            for params, loss in zip(points, losses, strict=True):
                if (trial := self._trials[self._get_key(params)]) is not None:
                    # BLAS's last digits differ between processors, and must not steer the search.
                    self._study.tell(trial, math.inf if math.isnan(loss) else round(loss, 9))

    def _propose_tpe_point(self) -> Params | None:
        with _silence_optuna():
            for _ in range(MAX_TPE_ATTEMPTS):
                trial = self._study.ask(self._distributions)
                params = {name: self._decode_value(name, trial.params[name]) for name in self._space}
                if self._trials.setdefault(self._get_key(params), trial) is trial:
                    return params
                self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # TPE ignores failed trials.
        return None

    def _propose_random_point(self) -> Params | None:
        # Either an axis has more sampled values than there are tried points, or the product is the whole space.
        axes = []
        for name in self._space:
            values = self._list_values(name)
            axes.append(self._random.sample(values, min(len(values), len(self._trials) + 1)))
        for point in itertools.product(*axes):
            params = dict(zip(self._space, point, strict=True))
            if self._get_key(params) not in self._trials:
                self.add_point(params)
                return params
        self._is_exhausted = True
        return None

    def _get_key(self, params: Params) -> tuple[Any, ...]:
        return tuple(self._resolve_auto(name, params[name]) for name in self._space)

    def _resolve_auto(self, name: str, value: Any) -> Any:
        if value is None:
            value = self._auto_values.get(name)
        return float(f"{value:.12g}") if isinstance(value, float) else value  # 100.00000000000001 equals 100.

    def _list_values(self, name: str) -> Sequence[Any]:
        domain = self._space[name]
        if not isinstance(domain, Range):
            return list(dict.fromkeys(domain))
        if name in self._integer_names and not domain.is_coarse:
            return range(math.ceil(domain.low), math.floor(domain.high) + 1)
        return sorted({self._decode_value(name, value) for value in domain.create_grid()})

    def _decode_value(self, name: str, sampled_value: Any) -> Any:
        """Convert a value of the option's Optuna distribution to a value of the option."""
        domain = self._space[name]
        if not isinstance(domain, Range):
            return domain[sampled_value]
        if name not in self._integer_names:
            return float(domain.round_value(sampled_value))
        return round(domain.round_value(sampled_value)) if domain.is_coarse else sampled_value

    def _encode_value(self, name: str, value: Any) -> Any:
        """Invert `_decode_value`. Raise ValueError if `value` is outside the option's domain."""
        domain = self._space[name]
        if not isinstance(domain, Range):
            return domain.index(value)
        number = self._resolve_auto(name, value)
        if not isinstance(number, int | float) or not domain.low <= number <= domain.high:
            raise ValueError(f"{name}={value} is outside the range {domain}")
        return round(number) if name in self._integer_names else number

    def _create_distribution(self, name: str) -> optuna.distributions.BaseDistribution:
        domain = self._space[name]
        if not isinstance(domain, Range):
            return optuna.distributions.CategoricalDistribution(range(len(domain)))
        if name in self._integer_names:
            return optuna.distributions.IntDistribution(
                math.ceil(domain.low), math.floor(domain.high), log=domain.is_logarithmic
            )
        return optuna.distributions.FloatDistribution(domain.low, domain.high, log=domain.is_logarithmic)


@contextmanager
def _silence_optuna() -> Iterator[None]:
    """Turn off Optuna's logging and warnings, and restore the caller's settings afterwards."""
    with _logging_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            yield
        finally:
            optuna.logging.set_verbosity(verbosity)
