"""Rename the methods of a run."""

from collections.abc import Mapping
from dataclasses import replace

from cupcf_cli.results.records import Choice, Draw, LearningCurve, MetricValue, Run, Timing, Trial


def rename_methods(run: Run, new_labels: Mapping[str, str]) -> Run:
    """Return a copy of `run` in which the labels of methods and sweeps are replaced according to `new_labels`."""

    def rename_label(label: str) -> str:
        return new_labels.get(label, label)

    def rename_records[Record: (MetricValue, Choice, Trial, LearningCurve, Timing, Draw)](
        records: list[Record],
    ) -> list[Record]:
        return [record._replace(method=rename_label(record.method)) for record in records]

    conditions = [
        replace(
            condition,
            values=rename_records(condition.values),
            choices=rename_records(condition.choices),
            trials=rename_records(condition.trials),
            learning_curves=rename_records(condition.learning_curves),
            timings=rename_records(condition.timings),
            draws=rename_records(condition.draws),
            user_sums={(rename_label(label), key): sums for (label, key), sums in condition.user_sums.items()},
        )
        for condition in run.conditions
    ]
    return replace(
        run,
        config=run.config | {"reference": rename_label(run.config["reference"])},
        methods=[
            method._replace(label=rename_label(method.label), sweep=rename_label(method.sweep))
            for method in run.methods
        ],
        conditions=conditions,
        published=rename_records(run.published),
    )
