"""Hands files to the TeamCity agent, which uploads them as artifacts of the build."""

import os
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from lanes.ci.teamcity.service_messages import Flow
from lanes.publish.staging import Content, write_content

ARTIFACT_FOLDER = "lanes"  # Everything that Lanes publishes goes into this folder of the build's artifacts.


class Uploads:
    """Copies batches of files to a staging folder, and tells TeamCity to upload them from there.

    The staging folder is never removed, because TeamCity uploads in the background and may finish after Lanes exits.
    The agent empties its temporary folder after the build. See
    https://www.jetbrains.com/help/teamcity/service-messages.html#Publishing+Artifacts+While+Build+is+in+Progress
    """

    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def stage(self, contents: Mapping[str, Content]) -> Path:
        """Write each file or zip under its published name into a new folder, and return that folder."""
        batch_folder = Path(tempfile.mkdtemp(prefix="batch-", dir=self._staging_folder))
        for name, content in contents.items():
            (batch_folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_content(content, batch_folder / name)
        return batch_folder

    def start(self, batch_folder: Path) -> None:
        """Start the upload of a folder that `stage` has returned.

        The files are not named one by one, because an artifact rule has no way to escape a comma, `*` or `=>`:
        https://www.jetbrains.com/help/teamcity/configuring-general-settings.html#Artifact+Paths
        """
        self._flow.publish_artifacts(os.fspath(batch_folder), ARTIFACT_FOLDER)

    @cached_property
    def _staging_folder(self) -> str:
        return tempfile.mkdtemp(prefix="lanes-teamcity-")
