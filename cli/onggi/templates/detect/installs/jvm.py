"""Proposes Java, Maven or Gradle, the hosts of their repositories, and fetching from those."""

import os
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from onggi.templates.detect import versions
from onggi.templates.detect.findings import Findings
from onggi.templates.detect.installs.ecosystem import Ecosystem
from onggi.templates.detect.package_managers import output_of
from onggi.templates.detect.tool_versions import java_major

_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_RELEASE_KEYS = ("maven.compiler.release", "java.version", "maven.compiler.target")
_SUPPORTED_JAVAS = (17, 21, 25)
_GRADLE_REPOSITORY = re.compile(
    r"""\b(?:maven ?\(|maven\s{0,80}\{[^{}]{0,200}?\b(?:url|setUrl))[ =(uril]{0,16}"""
    r"""["'](https?://[^\s"'$]{1,512})"""
)
_TOOLCHAIN = re.compile(
    r"(?:\b(?:jvmT|t)oolchain[^()}]{0,200}?(?:\(\s?)?"
    r"JavaLanguageVersion\.of|jvmToolchain) ?\((\d{1,2})\)"
)
_TARGET = re.compile(r"Compatibility ?= ?(?:JavaVersion\.VERSION_|['\"])?([\d._]{1,4})")
_SUPER_POM = "org/apache/maven/model/pom-4.0.0.xml"


def _propose(found: Findings, folder: Path) -> None:
    if not found.has(folder / "pom.xml"):
        _gradle(found, folder)
        return
    _maven(found, folder)
    if other := found.first(folder, *_GRADLE_FILES):
        found.remark(f"{found.name(other)} is left out, since Maven builds the same project.")


def _maven(found: Findings, folder: Path) -> None:
    path = folder / "pom.xml"
    if (pom := _parsed(found.text(path))) is None:
        found.remark(f"{found.name(path)} was not read: it is not plain XML.")
        pom = ElementTree.Element("project")
    _repositories(found, pom, found.name(path))
    _central(found)
    if (Path.home() / ".m2/settings.xml").exists():
        found.remark("~/.m2/settings.xml does not travel, so its mirrors are not used.")
    stated = [pom.findtext(f"{{*}}properties/{{*}}{key}", "") for key in _RELEASE_KEYS]
    stated += [each.text or "" for each in pom.iterfind(".//{*}configuration/{*}release")]
    found.tool("java", _java_for(stated), found.name(path))
    program, _ = _program(found, path, "mvnw", ".mvn/wrapper/maven-wrapper.properties", "maven")
    # Before a build, a module cannot fetch another of the same project.
    lenient = " --fail-never" if pom.find("{*}modules") is not None else ""
    found.step(path, f"{program or 'mvn'} --batch-mode --quiet{lenient} dependency:go-offline")


def _gradle(found: Findings, folder: Path) -> None:
    paths = [folder / name for name in _GRADLE_FILES if found.has(folder / name)]
    for path in paths:
        for url in _GRADLE_REPOSITORY.findall(found.text(path)):
            found.host(url, found.name(path))
    text = "\n".join(map(found.text, paths))
    if "mavenCentral" in text:
        _central(found)
    found.remark("Gradle does not tell the hosts of its plugins, or where its download leads.")
    settings = "gradle/wrapper/gradle-wrapper.properties"
    program, version = _program(found, paths[0], "gradlew", settings, "gradle")
    daemon = found.properties(folder / "gradle/gradle-daemon-jvm.properties")
    exact = [daemon.get("toolchainVersion", ""), *_TOOLCHAIN.findall(text)]
    oldest, newest = _javas_that_run(version)
    toolchain = min(filter(None, map(java_major, exact)), default=None)
    if toolchain and toolchain >= oldest:
        java = toolchain
    else:
        java = min(int(_java_for(_TARGET.findall(text))), newest)
        if toolchain:
            found.remark(f"Gradle must download the Java {toolchain} that it compiles with.")
    found.tool("java", str(java), found.name(paths[0]))
    found.step(paths[0], f"{program or 'gradle'} --no-daemon --quiet dependencies")


def _javas_that_run(gradle: tuple[int, ...]) -> tuple[int, int]:
    if not gradle or gradle >= (9,):
        return 17, 25
    return 11, 21 if gradle >= (8, 5) else 17 if gradle >= (7, 3) else 11


def _java_for(stated: list[str]) -> str:
    """Gives the first release with long support that compiles for all that are stated."""
    needed = max(filter(None, (java_major(each.strip()) for each in stated)), default=0)
    if not needed:
        return versions.default("java")
    return str(next((each for each in _SUPPORTED_JAVAS if each >= needed), needed))


def _program(
    found: Findings, manifest: Path, wrapper: str, settings: str, tool: str
) -> tuple[str | None, tuple[int, ...]]:
    """Gives the command for the project's wrapper, and its version. Else mise has the tool."""
    folder = manifest.parent
    url = found.properties(folder / settings).get("distributionUrl", "")
    version = "".join(re.findall(r"-(\d[\d.]{0,12})-(?:bin|all)\.", url)[:1])
    if not (url and found.has(folder / wrapper)):
        # Maven 4 refuses many projects that Maven 3 builds.
        found.tool(tool, version or ("3" if tool == "maven" else "latest"), found.name(manifest))
        return None, versions.numbers(version)
    found.host(url, found.name(folder / settings))
    found.host(found.properties(folder / settings).get("wrapperUrl"), found.name(folder / settings))
    # A wrapper that was committed on Windows is not executable.
    command = f"./{wrapper}" if os.access(folder / wrapper, os.X_OK) else f"sh ./{wrapper}"
    return command, versions.numbers(version)


def _central(found: Findings) -> None:
    """The default repository is named in the POM that every other inherits, inside Maven."""
    if "mvn" in found.asked:
        return
    found.asked.add("mvn")
    described = output_of(found.root, "mvn", "--batch-mode", "--version")
    for home in re.findall(r"(?m)^Maven home: (/.+)$", described):
        for jar in Path(home).glob("lib/maven-model-builder*.jar"):
            try:
                with zipfile.ZipFile(jar) as archive:
                    pom = _parsed(archive.read(_SUPER_POM).decode())
            except (OSError, KeyError, ValueError, zipfile.BadZipFile):
                continue
            if pom is not None and _repositories(found, pom, "Maven's default repository"):
                return
    found.remark("Maven 3 is not installed here, so its default repository is not known.")


def _repositories(found: Findings, pom: ElementTree.Element, source: str) -> bool:
    lists = ("{*}repositories/*/{*}url", "{*}pluginRepositories/*/{*}url")
    hosts = [found.host(url.text, source) for each in lists for url in pom.iterfind(each)]
    return any(hosts)


def _parsed(text: str) -> ElementTree.Element | None:
    if "<!ENTITY" in text:  # A few entities can expand to gigabytes.
        return None
    try:
        return ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError):
        return None


JVM = Ecosystem(("pom.xml", *_GRADLE_FILES), (), _propose)
