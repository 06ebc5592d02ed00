"""Print Markdown tables one row at a time, so that a long suite shows its progress."""


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(":--", *["--:"] * (len(columns) - 1))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
