"""The files in the output directory of an audit."""

import json

import numpy as np

from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.report import build_display_tables, build_variants_table, format_variant
from cupcf_cli.reporting.renderers.latex import render_latex
from cupcf_cli.reporting.renderers.latex_floats import render_figure_float, render_table_float
from cupcf_cli.reporting.renderers.machine_readable import render_csv
from cupcf_cli.reporting.renderers.text import render_markdown
from cupcf_cli.version import __version__
lazy from cupcf_cli.auditing.figure import plot_variants
lazy from cupcf_cli.reporting.plotting import use_figure_style

MANIFEST_NAME = "audit.json"


def render_audit_files(result: AuditResult) -> dict[str, bytes]:
    """Return the content of each file, by its path in the output directory."""
    tables = build_display_tables(result)
    texts = {
        "readings.csv": "".join(render_csv(build_variants_table(result), digits=8)),
        "tables.md": "".join(render_markdown(tables.values())),
        "tables.tex": "".join(render_latex(tables.values())),
    }
    for name, table in tables.items():
        texts[f"{name}.csv"] = "".join(render_csv(table, digits=8))
        texts[f"paper/{name}.tex"] = render_table_float(f"audit-{name}", table)
    with use_figure_style():
        chart = plot_variants(result)
        texts["paper/figure-audit.tex"] = render_figure_float("audit", chart)
        images = {"paper/audit.pdf": chart.render_pdf(), "audit.png": chart.render_png()}
    manifest = _create_manifest(result, sorted([*texts, *images]))
    texts[MANIFEST_NAME] = f"{json.dumps(manifest, indent=1)}\n"
    return images | {name: text.encode() for name, text in texts.items()}


def _create_manifest(result: AuditResult, file_names: list[str]) -> dict[str, object]:
    """Return the list of files, and the summary that the reproduction report reads."""
    index = result.best_valid_index
    return {
        "format": 1,
        "versions": {"cupcf": __version__},
        "verdict": result.verdict,
        "identified": result.identified,
        "readings": len(result.variants),
        "fitting": len(result.fitting_variants),
        "methods": [cell.method for cell in result.grid.cells],
        "sound_range": np.round(result.valid_range, 6).tolist(),
        "published": [cell.value for cell in result.grid.cells],
        "nearest_sound": {
            "reading": format_variant(result, index),
            "distance": round(float(result.distances[index]), 6),
            "allowance": round(float(result.tolerances[index]), 6),
            "values": result.values[index].round(6).tolist(),
        },
        "files": file_names,
    }
