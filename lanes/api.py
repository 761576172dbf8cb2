"""The only module that a plugin imports from Lanes. docs/how-to/plugins.md shows how to write each kind of plugin.

| Entry-point group  | Called with       | Returns       | Chosen by                             |
|--------------------|-------------------|---------------|---------------------------------------|
| `lanes.runners`    | nothing           | `SuiteRunner` | `suite: NAME` or `runner: NAME`       |
| `lanes.reporters`  | `ReporterOptions` | `Reporter`    | `reporters` or `--reporter NAME`      |
| `lanes.publishers` | `PublishTarget`   | `Publisher`   | `publish: {to: "NAME://..."}`         |
| `lanes.agents`     | nothing           | `AgentVendor` | `agent: {vendor: NAME}`               |

The names in `__all__` are stable. Every other module of Lanes may change in any release.
"""

from lanes.errors import LanesError
from lanes.events import (
    Event,
    JobFinished,
    JobProgress,
    JobStarted,
    JobsWaiting,
    Reporter,
    RunFinished,
    RunStarted,
    RunStopping,
    TestFinished,
    TestsPlanned,
    TestsReused,
    Tick,
)
from lanes.publish.publisher import Publisher, PublishTarget
from lanes.report.reporter_options import ReporterOptions
from lanes.results import Case, Counts, JobResult, Outcome, RunResult, Status
from lanes.runners.suite_runner import Batch, BatchCommand, SuiteJob, SuiteRunner
from lanes.trajectory.agents.agent_vendor import (
    AgentCommand,
    AgentMcpServer,
    AgentRequest,
    AgentVendor,
    Message,
    ToolCall,
    ToolResult,
    TranscriptEvent,
    TranscriptParser,
    TurnEnded,
)

__all__ = [
    "AgentCommand",
    "AgentMcpServer",
    "AgentRequest",
    "AgentVendor",
    "Batch",
    "BatchCommand",
    "Case",
    "Counts",
    "Event",
    "JobFinished",
    "JobProgress",
    "JobResult",
    "JobStarted",
    "JobsWaiting",
    "LanesError",
    "Message",
    "Outcome",
    "PublishTarget",
    "Publisher",
    "Reporter",
    "ReporterOptions",
    "RunFinished",
    "RunResult",
    "RunStarted",
    "RunStopping",
    "Status",
    "SuiteJob",
    "SuiteRunner",
    "TestFinished",
    "TestsPlanned",
    "TestsReused",
    "Tick",
    "ToolCall",
    "ToolResult",
    "TranscriptEvent",
    "TranscriptParser",
    "TurnEnded",
]
