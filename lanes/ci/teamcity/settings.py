"""Generates TeamCity's Kotlin settings for `lanes ci teamcity`.

There is a build for each machine of the layout. A merge build has the triggers, starts those builds as its
dependencies, and merges their results. Each set of lanes that start together has its own merge build.
"""

from hashlib import sha256
from importlib.resources import files
from xml.sax.saxutils import escape

from lanes.ci.teamcity.build_configurations import BuildConfigurations
from lanes.ci.teamcity.kotlin import block, object_declaration, string
from lanes.config.load import Project
from lanes.pipeline.layout import Layout

_DSL_IMPORTS = ("*", "buildFeatures.*", "buildSteps.*", "projectFeatures.buildReportTab", "triggers.*")
_REGISTRATIONS = {"BuildType": "buildType", "Template": "template"}
_DIGEST_LENGTH = 16

# Only the server has the DSL of its plugins, which includes the steps, triggers and features.
_SERVER_REPOSITORY = """\
    <repository>
      <id>teamcity-server</id>
      <url>{url}/app/dsl-plugins-repository</url>
      <snapshots><enabled>true</enabled></snapshots>
    </repository>
"""


def generate(project: Project, layout: Layout, folder: str, notice: str) -> dict[str, str]:
    """Return the text of `settings.kts` and `pom.xml`, keyed by path.

    `folder` is the project's path in the repository. `notice` becomes a comment on the first line of each file.
    """
    settings = _settings(project, layout, folder, digest(project, layout, folder))
    return {
        ".teamcity/settings.kts": f"// {notice}\n{settings}\n",
        ".teamcity/pom.xml": f"<!-- {notice} -->\n{_pom(project.settings.ci.teamcity.url)}",
    }


def digest(project: Project, layout: Layout, folder: str) -> str:
    """Return a hash of the settings, which their own check step carries.

    TeamCity may build a branch with the default branch's settings. The step notices that by computing the hash again.
    """
    return sha256(_settings(project, layout, folder, own_digest="").encode()).hexdigest()[:_DIGEST_LENGTH]


def _settings(project: Project, layout: Layout, folder: str, own_digest: str) -> str:
    writer = BuildConfigurations(project, layout, folder)
    configurations = [*writer.merges(own_digest), *writer.machines()]
    registrations = [f"{_REGISTRATIONS[one.dsl_class]}({one.id})" for one in configurations]
    report_tab = block("buildReportTab", 'id = "LanesReport"', 'title = "Lanes"', 'startPage = "lanes/report.html"')
    lines = [f"import jetbrains.buildServer.configs.kotlin.{name}" for name in _DSL_IMPORTS]
    lines += ["", f"version = {string(project.settings.ci.teamcity.version)}", ""]
    lines += block("project", *registrations, *block("features", *report_tab))
    for configuration in configurations:
        lines += ["", *object_declaration(configuration.id, configuration.dsl_class, configuration.body)]
    return "\n".join(lines)


def _pom(server_url: str | None) -> str:
    pom = files(__package__).joinpath("pom.xml").read_text("utf-8")
    if server_url is None:
        return pom
    repository = _SERVER_REPOSITORY.format(url=escape(server_url.rstrip("/")))
    return pom.replace("  </repositories>", f"{repository}  </repositories>")
