"""The manual's examples run and print what it shows, and it documents every flag, key, method and metric."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import click
import pytest

import cupcf_cli
from cupcf_cli.cli.main import cli
from cupcf_cli.config.declarations import get_declaration
from cupcf_cli.config.schema import SETTINGS
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.experiment.built_in import create_built_in_registry
from support.samples import ROOT

DOCTEST_FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
PAGE_PATHS = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
RESULTS_REPORT_PATH = ROOT / "results" / "README.md"


def read_page(page):
    return PAGE_PATHS[page].read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)


def iterate_commands(page):
    """Yield each command of `page` in order, with the lines of output that the page shows for it."""
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE):
        if language == "sh":
            yield from ((line, []) for line in block.splitlines() if line.startswith(("cupcf ", "python docs/")))
        elif page != "README.md":
            command, *expected_lines = block.splitlines()
            yield command.removeprefix("$ "), expected_lines


def assert_output_starts_with(result, expected_lines, command):
    """Compare with stdout, or with stdout and stderr if `expected_lines` starts with the `Read` note."""
    output = result.output if expected_lines[0].startswith("Read ") else result.stdout
    assert output.splitlines()[: len(expected_lines)] == expected_lines, command


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGE_PATHS if any(iterate_commands(page))])
def test_documented_commands_print_the_documented_output(cupcf, movielens, ratings_file, page):
    shutil.copytree(ROOT / "docs", "docs")
    shutil.copy(ratings_file, "my-ratings.csv")
    Path("me.csv").write_text(find_code_blocks("tutorial.md", "csv")[0])
    Path("pairs.csv").write_text("1,300\n2,1\n")
    Path("paper.csv").write_text(find_code_blocks("audit.md", "csv")[0])
    for command, expected_lines in iterate_commands(page):
        program, *arguments = shlex.split(command, comments=True)
        if program == "python":
            runpy.run_path(*arguments)
        elif expected_lines:
            assert_output_starts_with(cupcf("", *arguments), expected_lines, command)
        else:
            assert cupcf("", *arguments).output, command


def test_readme_command_prints_the_documented_output(cupcf, movielens):
    command, *expected_lines = find_code_blocks("README.md", "console")[0].splitlines()
    assert_output_starts_with(cupcf(command.removeprefix("$ cupcf")), expected_lines, command)


def test_readme_python_example_runs(movielens):
    exec(find_code_blocks("README.md", "python")[0], {})


def test_documented_configs_run(cupcf, ratings_file):
    shutil.copy(ratings_file, "my-ratings.csv")
    row_counts = []
    for index, config_text in enumerate(find_code_blocks("config.md", "yaml")):
        Path(f"example-{index}.yaml").write_text(config_text)
        row_counts.append(len(cupcf.read_frame(f"compare example-{index}.yaml")))
    assert row_counts == [7, 4]


def test_code_listings_equal_the_example_files():
    """Other tests run the example files, so equal listings are tested too."""
    listings = {
        *find_code_blocks("plugins.md", "python"),
        *find_code_blocks("hybrids.md", "python"),
        *find_code_blocks("other-libraries.md", "python"),
        *find_code_blocks("study.md", "python"),
        *find_code_blocks("study.md", "yaml"),
    }
    example_paths = [*ROOT.glob("docs/**/*.py"), *ROOT.glob("docs/**/*.yaml")]
    assert listings
    assert listings <= {path.read_text(encoding="utf-8") for path in example_paths}


def test_readme_links_to_every_page():
    readme = read_page("README.md")
    assert [page for page in PAGE_PATHS if page != "README.md" and f"](docs/{page}) |" not in readme] == []


def test_readme_results_are_rows_of_the_report():
    rows = re.findall(r"^\| (?:CUPCF|Relativeness): .*", read_page("README.md"), re.MULTILINE)
    assert rows
    assert set(rows) <= set(RESULTS_REPORT_PATH.read_text(encoding="utf-8").splitlines())


def test_every_command_and_flag_is_documented():
    manual = "".join(map(read_page, PAGE_PATHS))
    parameters = [*command.params for command in cli.commands.values()]
    flags = [parameter.opts[0] for parameter in parameters if isinstance(parameter, click.Option)]
    assert [flag for flag in flags if flag not in manual] == []
    assert [name for name in cli.commands if f"cupcf {name}" not in read_page("commands.md")] == []


def test_every_config_key_and_bundled_config_is_documented():
    config_names = [path.stem for path in ROOT.glob("configs/*.yaml")]
    assert [name for name in [*SETTINGS, *config_names] if f"`{name}`" not in read_page("config.md")] == []


def test_every_method_and_option_is_documented():
    registry = create_built_in_registry()
    option_names = {*entry.method.get_params() for entry in registry.values()}
    pages = read_page("methods.md") + read_page("neural.md")
    assert [name for name in [*option_names, *registry] if f"`{name}`" not in pages] == []


def test_every_metric_is_documented():
    assert [name for name in METRICS if not re.search(rf"`{name}[`\[]", read_page("evaluation.md"))] == []


@pytest.mark.parametrize(
    "page_path",
    [*PAGE_PATHS.values(), ROOT / "CHANGELOG.md", RESULTS_REPORT_PATH],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_link_targets_and_anchors_exist(page_path):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page_path.read_text(encoding="utf-8")):
        target_path = page_path.parent / target if target else page_path
        assert target_path.exists(), target
        if anchor:
            assert anchor in list_anchors(target_path)


@pytest.mark.parametrize("page", [page for page in PAGE_PATHS if find_code_blocks(page, "pycon")])
def test_manual_doctests_pass(movielens, page):
    results = doctest.testfile(
        str(PAGE_PATHS[page]), module_relative=False, optionflags=DOCTEST_FLAGS, encoding="utf-8"
    )
    assert results.failed == 0
    assert results.attempted > 1


def test_docstring_doctests_pass(movielens):
    example_count = 0
    for module in pkgutil.walk_packages(cupcf_cli.__path__, "cupcf_cli."):
        if not module.name.endswith("__main__"):
            results = doctest.testmod(importlib.import_module(module.name), optionflags=DOCTEST_FLAGS)
            assert results.failed == 0, module.name
            example_count += results.attempted
    assert example_count > 5


def test_public_docstrings_describe_every_parameter():
    packages = (cupcf_cli, cupcf_cli.similarity, cupcf_cli.methods)
    exports = [getattr(package, name) for package in packages for name in package.__all__]
    assert [export for export in exports if not export.__doc__] == []
    members = [*vars(cupcf_cli.Results).values(), *vars(cupcf_cli.Recommender).values()]
    for function in filter(inspect.isfunction, exports + members):
        # A measure's docstring is its description in `cupcf methods`, which lists its options itself.
        if not function.__name__.startswith("_") and get_declaration(function) is None:
            parameter_names = set(inspect.signature(function).parameters) - {"self", "p"}
            assert [name for name in parameter_names if f"{name}:" not in function.__doc__] == [], function
