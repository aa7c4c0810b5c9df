"""The docs name only what exists, and the reference leaves no command, flag or setting out."""

import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import typer

from onggi.commands.app import app
from onggi_controller import admin
from onggi_controller.runtimes.kubernetes.settings import KubernetesSettings
from onggi_controller.settings import Settings
from onggi_controller.store.states import DESIRED_TRANSITIONS, OBSERVED_TRANSITIONS

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = {path: text for path, text in PAGES.items() if path.name != "CHANGELOG.md"}
REFERENCE = PAGES[ROOT / "docs/cli.md"]
ARCHITECTURE = PAGES[ROOT / "docs/architecture.md"]
BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.M | re.S)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
FOLDERS = (
    *(".ci", "benchmarks", "charts", "deploy", "docs", "scripts", "tests"),
    *("cli", "common", "controller", "sidekick", "worker", "workspace_schema"),
)
PACKAGE = r"onggi(?:_common|_controller|_schema|_sidekick|_worker)?"
SETTINGS = {
    f"{model.model_config['env_prefix']}{name}".upper()
    for model in (Settings, KubernetesSettings)
    for name in model.model_fields
}


def walk(path, command):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from walk((*path, name), each)


COMMANDS = dict(walk((), typer.main.get_command(app)))
COMMANDS |= dict(walk(("admin",), typer.main.get_group(admin.app)))


def flags_of(path, hidden=True):
    options = [each for each in COMMANDS[path].params if hidden or not getattr(each, "hidden", 0)]
    return {flag for each in options for flag in each.opts if flag.startswith("--")}


def is_group(path):
    return hasattr(COMMANDS[path], "commands")


def parse(line):
    """The command that a line starts with, the words after that, and its own flags."""
    line = re.split(r"[ \[]-- | \| (?!--)| && |[#;]", line)[0]
    path, words = (), line.split()
    while words and (*path, words[0].strip("[]")) in COMMANDS:
        path = (*path, words.pop(0).strip("[]"))
    return path, words, set(FLAG.findall(line))


def spans(text):
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", BLOCK.sub("", text))]


def command_lines(text):
    """What follows `onggi` in a block or a span, and spans that start with a command."""
    for block in BLOCK.findall(text):
        lines = block.replace("\\\n", " ")
        yield from re.findall(r"(?:^|[$(]|\$ |-- |&& |=\S+ )onggi +([a-z-][^\n)]*)", lines, re.M)
    for span in spans(text):
        if span.startswith("onggi ") or (span.split()[0],) in COMMANDS:
            yield span.removeprefix("onggi ")


def code_of(text):
    """The spans and the lines of blocks, without Python examples, whose paths are a sandbox's."""
    text = re.sub(r"^```python\n.*?^```", "", text, flags=re.M | re.S)
    return [*spans(text), *"\n".join(BLOCK.findall(text)).splitlines()]


def importable(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def anchors(text):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_reference_has_each_command_with_exactly_its_flags():
    tables = REFERENCE.partition("\n## `teleport`")[0]
    rows = [parse(each.replace(r"\|", "|")) for each in re.findall(r"^\| `(.+?)` \|", tables, re.M)]
    described = {path: flags for path, _, flags in rows}
    runnable = {path for path in COMMANDS if not is_group(path)} | described.keys()
    assert described == {path: flags_of(path, hidden=False) for path in runnable}
    assert flags_of(()) <= set(FLAG.findall(tables))


def test_each_command_line_is_one_that_the_cli_takes():
    wrong = []
    for page, text in MANUAL.items():
        for line in command_lines(text):
            path, words, flags = parse(line)
            if line == "--mode acp":  # Hermes's spelling, which is rewritten before parsing
                path = ("acp",)
            misspelt = is_group(path) and words and re.fullmatch(r"[a-z][a-z-]*", words[0])
            if misspelt or flags - flags_of(path) - {"--help"}:
                wrong.append(f"{page.name}: {line}")
    assert wrong == []


def test_each_lone_flag_belongs_to_a_command():
    known = {flag for path in COMMANDS for flag in flags_of(path)} | {"--help"}
    for page, text in MANUAL.items():
        if page.name not in ("performance.md", "testing.md"):  # about the scripts' flags
            lone = [span for span in spans(text) if span.startswith("--")]
            assert set(FLAG.findall(" ".join(lone))) <= known, page.name


def test_every_setting_has_a_row():
    names = re.findall(r"^\| (`ONGGI_.*?) \|", "\n".join(MANUAL.values()), re.M)
    assert SETTINGS - set(spans(" ".join(names))) == set()


def test_each_variable_is_one_that_the_code_reads():
    folders = ("cli", "common", "worker", "tests/support")
    source = "\n".join(path.read_text() for each in folders for path in (ROOT / each).rglob("*.py"))
    for name in ("api_fuzzing", "interleavings", "oracle"):
        source += next(ROOT.glob(f"tests/**/test_{name}.py")).read_text()
    known = SETTINGS | set(re.findall(r"\bONGGI_\w+", source))
    for page, text in MANUAL.items():
        assert set(re.findall(r"\bONGGI_\w+\b(?!\*)", text)) - known == set(), page.name


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_each_path_in_the_repository_exists():
    from_root = re.compile(rf"(?<![\w./~$-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*$-]*")
    files = [path.as_posix() for each in FOLDERS for path in (ROOT / each).rglob("*.py")]
    missing = []
    for page, text in MANUAL.items():
        for code in code_of(text):
            if code.startswith("kubectl"):  # there, deploy/onggi is a Deployment
                continue
            for path in from_root.findall(code):
                if not any(ROOT.glob(re.sub(r"\$\w+", "*", path).rstrip("/."))):
                    missing.append(f"{page.name}: {path}")
            # A source file may also be named by the end of its path.
            if re.fullmatch(r"[\w/]+\.py", code) and not any(f.endswith(f"/{code}") for f in files):
                missing.append(f"{page.name}: {code}")
    assert missing == []


def test_each_module_exists():
    dotted = re.compile(rf"(?<![\w./=-]){PACKAGE}(?:\.\w+)+")
    not_modules = {"onggi.example.com", "onggi.service"}
    missing = [
        f"{page.name}: {name}"
        for page, text in MANUAL.items()
        for name in dotted.findall("\n".join(code_of(text)))
        if name not in not_modules and not importable(name)
    ]
    assert missing == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[ROOT / "README.md"], re.M)
    assert {ROOT / each for each in listed} == set(ROOT.glob("docs/*.md"))


def test_each_promise_names_tests_that_exist():
    source = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tables = PAGES[ROOT / "docs/security.md"].split("| Threat |")[1:]
    rows = [row for each in tables for row in each.partition("\n\n")[0].splitlines()[2:]]
    named = [re.findall(r"`(\w+)`", row.split("|")[3]) for row in rows]
    assert named
    assert all(named)
    assert [name for row in named for name in row if f"def test_{name}(" not in source] == []


def folder_map(package):
    """Gives each row of a package's table as its folders, and the paths that its text names."""
    anchor = re.search(rf"^\| \[`{package}`\]\(#(.*?)\)", ARCHITECTURE, re.M)[1]
    section = next(each for each in ARCHITECTURE.split("\n##") if anchor in anchors(each))
    rows = [row.split("|")[1:3] for row in section.splitlines() if row.startswith("| `")]
    is_path = re.compile(r"[\w/]+(\.py|/)").fullmatch
    return [(spans(folders), list(filter(is_path, spans(text)))) for folders, text in rows]


@pytest.mark.parametrize(
    "package",
    [each.parent.relative_to(ROOT) for each in ROOT.glob("*/onggi*/__init__.py")],
    ids=str,
)
def test_the_folder_map_has_all_of_a_package_and_nothing_else(package):
    root, rows = ROOT / package, folder_map(package)
    listed = {name.split("/")[0].removesuffix(".py") for folders, _ in rows for name in folders}
    assert listed == {each.name for each in pkgutil.iter_modules([str(root)])}
    for folders, paths in rows:
        assert all((root / each).exists() for each in folders), folders
        for path in paths:
            assert any((root / each / path).exists() for each in folders), (folders, path)


def test_the_folder_map_lists_layers_in_the_order_of_their_contracts():
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    contracts = [each for each in linter["contracts"] if each.get("exhaustive")]
    assert len(contracts) == 3
    for contract in contracts:
        [package] = ROOT.glob(f"*/{contract['containers'][0]}/__init__.py")
        layers = enumerate(contract["layers"])
        depths = {name: depth for depth, layer in layers for name in layer.split(" | ")}
        rows = folder_map(package.parent.relative_to(ROOT))
        order = [depths[re.split(r"[/.]", name)[0]] for folders, _ in rows for name in folders]
        assert order == sorted(order)


def test_the_table_of_states_is_the_stores():
    rows = re.findall(
        r"^\| (Desired|Observed) \| `(\w+)` \| `(\w+)` \| (.*) \|", ARCHITECTURE, re.M
    )
    tables = {"Desired": DESIRED_TRANSITIONS, "Observed": OBSERVED_TRANSITIONS}
    assert rows == [
        (kind, old, new, reason.capitalize())
        for kind, table in tables.items()
        for old, reasons in table.items()
        for new, reason in reasons.items()
    ]


def test_each_behaviour_names_modules_of_the_package_before_them():
    table = ARCHITECTURE.partition("## Behaviours that")[2].partition("\n## ")[0]
    cells = [cell for row in table.splitlines() for cell in row.split("|")[2:4] if "`" in cell]
    assert cells
    words = r"(?i)\b(?:cli|common|controller|schema|sidekick|worker) `|[\w/]+(?:\.py|/)(?=`)"
    for cell in cells:
        for word in re.findall(words, cell):
            if word.endswith("`"):
                [package] = ROOT.glob(f"*{word[:-2].lower()}/onggi*")
            else:
                assert (package / word).exists(), cell
