"""Publishes to Amazon S3 or a compatible server, through boto3. This module needs the extra `s3`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
import botocore.session
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, SSLError
from botocore.loaders import create_loader

from lanes.errors import LanesError
from lanes.publish.publisher import PublishTarget
from lanes.publish.transfer_settings import CONNECT_SECONDS, PAUSES, SILENT_SECONDS, content_type
from lanes.secrets.masker import Masker
from lanes.text import without_full_stop

NO_CREDENTIALS = (
    "no AWS credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
    "or give 'publish' a 'token' or 'if_missing: skip'"
)

_ANONYMOUS = Config(signature_version=UNSIGNED)
# This keeps the description of S3's API, which is slow to read. Processes forked after the preflight inherit it.
_API_LOADER = create_loader()


class S3Publisher:
    """The publisher for `s3://BUCKET/PREFIX`. Several threads may call `put` at once.

    A token holds the credentials. Without one, boto3 searches its standard chain:
    https://boto3.amazonaws.com/v1/documentation/api/latest/guide/credentials.html
    """

    def __init__(self, target: PublishTarget) -> None:
        self._bucket, _, prefix = target.url.partition("://")[2].partition("/")
        self._prefix = f"{prefix.strip('/')}/" if prefix.strip("/") else ""
        self._masker = Masker()
        with _explaining_errors(self._masker):
            session = _create_session(target.token, target.parallel)
            credentials = session.get_credentials()
            if credentials is None and not target.may_be_anonymous:
                raise LanesError(NO_CREDENTIALS)
            if credentials is not None:
                # Credentials from a file or a role are in no variable, so no other masker knows them.
                keys = credentials.get_frozen_credentials()
                for secret in (keys.access_key, keys.secret_key, keys.token):
                    self._masker.add(secret or "")
            self._client = session.client("s3", config=None if credentials else _ANONYMOUS)
        # The other transfer client, which boto3 may pick if awscrt is installed, may ignore the client's settings.
        transfers = TransferConfig(max_concurrency=target.parallel, preferred_transfer_client="classic")
        self._transfers = create_transfer_manager(self._client, transfers)

    def put(self, name: str, file: Path) -> None:
        """Upload the file, in parts if it is large. Raise `LanesError` if it is not stored."""
        key = self._prefix + name
        with _explaining_errors(self._masker):
            if file.stat().st_size:
                self._transfers.upload(str(file), self._bucket, key, {"ContentType": content_type(file)}).result()
            else:
                # Given an empty file, boto3 sends `Expect: 100-continue`, which a server may answer with its final
                # status at once. botocore 1.43 and older then misread the next reply on that connection.
                self._client.put_object(Bucket=self._bucket, Key=key, ContentType=content_type(file))

    def close(self) -> None:
        self._transfers.shutdown()
        self._client.close()


def has_credentials(token: str) -> bool:
    """Return whether the token or boto3's standard chain has credentials. Raise `LanesError` if a setting is invalid.

    This does not ask the server whether it accepts them, and assumes no role.
    """
    with _explaining_errors(Masker([token])):
        session = _create_session(token, connections=1)
        session.client("s3", config=_ANONYMOUS).close()  # This checks the endpoint and the region.
        return session.get_credentials() is not None


def _create_session(token: str, connections: int) -> boto3.Session:
    session = botocore.session.get_session()
    session.register_component("data_loader", _API_LOADER)
    # As the session's default, this also applies to the client that assumes a role.
    session.set_default_client_config(
        Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": len(PAUSES) + 1},
            max_pool_connections=connections,
        )
    )
    if token:
        keys = token.split(":", 2)
        if len(keys) < 2 or not all(keys):
            raise LanesError("a token for S3 has the form ACCESS_KEY_ID:SECRET_ACCESS_KEY, and this one does not")
        session.set_credentials(*keys)
    return boto3.Session(botocore_session=session)


@contextmanager
def _explaining_errors(masker: Masker) -> Iterator[None]:
    """Turn an error of boto3 into a `LanesError` of one line, with secrets masked."""
    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        message = without_full_stop(" ".join(masker.mask_text(str(error)).split()))
        if isinstance(error, SSLError):
            message += "; for a private authority, set AWS_CA_BUNDLE"
        raise LanesError(message) from None
