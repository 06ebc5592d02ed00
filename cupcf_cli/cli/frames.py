"""Convert the API's DataFrames to tables that the console can print."""

lazy import pandas as pd

from cupcf_cli.reporting.table import Table


def convert_frame(title: str, frame: pd.DataFrame) -> Table:
    """Return `frame` as a table with this title."""
    return Table.from_rows(title, list(frame.columns), frame.itertuples(index=False))
