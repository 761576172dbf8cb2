"""Defines TeamCity's limits for the artifacts of one build, and how Lanes divides what they allow."""

from msgspec import Struct


class ArtifactLimits(Struct, frozen=True):
    """The limits of a server that has the default settings. The server refuses an artifact that exceeds either.

    See https://github.com/JetBrains/terraform-provider-teamcity/blob/main/docs/resources/global_settings.md
    """

    max_count: int = 1000
    max_bytes: int = 300 * 2**20  # This applies to each file.

    @property
    def usable_count(self) -> int:
        """How many artifacts Lanes may publish. The others are left for the build's own artifact rules."""
        return self.max_count * 9 // 10

    @property
    def max_job_groups(self) -> int:
        """How many jobs can each have a zip of their own. In a larger run, groups of jobs share this many zips."""
        return self.max_count // 2

    @property
    def max_overflow_zips(self) -> int:
        """How many further zips may take the files that would make a group's zip too large."""
        return self.max_count // 10


DEFAULT_LIMITS = ArtifactLimits()
