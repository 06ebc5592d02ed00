"""Report notes and progress to the user. Results never pass through here."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from tqdm import tqdm

from cupcf_cli.errors import Message, format_message
from cupcf_cli.text.escaping import escape_control_characters

DISPLAY_DELAY_SECONDS = 0.5


class Progress:
    """Thread-safe counts of finished work, shown on a tqdm bar if there is one."""

    def __init__(self, bar: tqdm[Any] | None = None) -> None:
        self._bar = bar
        self._work_item_count = 0
        self._status = ""
        self._lock = threading.Lock()

    def advance_bar(self, count: int = 1) -> None:
        """Count finished units of the bar's total, such as folds or bytes."""
        if self._bar is not None:
            with self._lock:
                self._bar.update(count)

    def count_work_item(self) -> None:
        """Count one finished work item or epoch. Their total is not known in advance, so only the count is shown."""
        if self._bar is not None:
            with self._lock:
                self._work_item_count += 1
                self._bar.set_postfix_str(f"{self._status}{self._work_item_count:,} work items finished", refresh=False)
                self._bar.update(0)

    def set_status(self, status: str) -> None:
        """Show `status`, such as the latest epoch, before the count of work items from its next update on."""
        self._status = f"{status}, "


def log_warning(message: Message) -> None:
    """Log a note from code that has no `Reporter`. The command line prints it like any other note."""
    text = escape_control_characters(format_message(message))
    logging.getLogger("cupcf").warning("%s", text, extra={"template": message})


class Reporter:
    """Log notes to the logger `cupcf`, and draw progress bars in terminals and notebooks."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet

    def note(self, message: Message) -> None:
        """Log information that is not a result, such as the number of rows read."""
        logging.getLogger("cupcf").info("%s", format_message(message))

    @contextmanager
    def track_progress(self, title: str, total: int | None = None, unit: str = "fold") -> Iterator[Progress]:
        """Show a bar of `total` units, or only a counter without `total`. The unit "B" is shown as kB, MB and so on."""
        is_interactive = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        if self.quiet or not is_interactive:
            yield Progress()
            return

        class Bar(tqdm):  # type: ignore[type-arg]
            monitor_interval = 0  # tqdm's monitor thread would outlive the bar.

        with Bar(
            desc=escape_control_characters(title),
            total=total,
            unit=unit,
            unit_scale=unit == "B",
            bar_format=None if total or unit == "B" else "{desc}: {elapsed}{postfix}",
            leave=False,
            delay=DISPLAY_DELAY_SECONDS,
            smoothing=0,
            miniters=0,
        ) as bar:
            yield Progress(bar)
