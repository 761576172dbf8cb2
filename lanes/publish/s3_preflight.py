"""Checks, before any job starts, that this machine can publish to S3. Importing this module needs no extra."""

from lanes.config.model.publish_settings import Publish
from lanes.errors import LanesError
from lanes.extras import describe_missing_extra
from lanes.publish.upload import read_token


def s3_problem(target: Publish) -> str:
    """Return why publishing cannot work, or "" if the extra, the settings and the credentials are usable."""
    if problem := describe_missing_extra("s3"):
        return problem
    from lanes.publish.s3_publisher import NO_CREDENTIALS, has_credentials

    token = read_token(target)
    if target.token and not token:
        return ""  # The check of the token reports that.
    try:
        if has_credentials(token) or target.if_missing == "run":
            return ""
    except LanesError as error:
        return f"{error}."
    return f"{NO_CREDENTIALS}."


def lacks_credentials(target: Publish) -> bool:
    """Return whether there are certainly no credentials. An error leaves that open, and is no reason to skip."""
    if describe_missing_extra("s3"):
        return False
    from lanes.publish.s3_publisher import has_credentials

    try:
        return not has_credentials(read_token(target))
    except LanesError:
        return False
