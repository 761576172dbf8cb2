"""The Docker SDK. Importing it takes a third as long as starting a container, so nothing imports this module early."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import requests
import urllib3
from docker import APIClient
from docker.errors import APIError, DockerException
from docker.tls import TLSConfig

from lanes.containers.endpoint import Endpoint
from lanes.containers.refusals import Refused, cause, refusal


class Client(APIClient):
    """Ignores the variables of `requests`: REQUESTS_CA_BUNDLE would replace the daemon's own certificate authority."""

    trust_env = property(lambda _: False, lambda *_: None)

    def __init__(self, where: Endpoint, version: str | None, timeout: int) -> None:
        with plain_errors():
            super().__init__(where.url, version, timeout, _tls(where))

    def begin_start(self, container: str) -> Callable[[], object]:
        """As `LocalClient` has it, but with nothing left to wait for."""
        self.start(container)
        return lambda: None

    def proxy_variables(self) -> dict[str, str]:
        """What `docker run` gives a container for the `proxies` in the user's Docker config."""
        return dict(self._proxy_configs.get_environment())  # type: ignore[attr-defined]

    def _retrieve_server_version(self) -> str:
        """As the `docker` command does. The SDK asks /version, for which the daemon starts two programs."""
        reply = self.get(f"{self.base_url}/_ping", timeout=self.timeout)
        return reply.headers.get("API-Version") or str(self.version(api_version=False)["ApiVersion"])

    def _raise_for_status(self, response: requests.Response) -> None:
        try:
            super()._raise_for_status(response)  # type: ignore[misc]
        except APIError as error:
            raise refusal(response.status_code, str(error.explanation or response.reason)) from None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns the libraries' errors into ones that can be caught without importing them."""
    try:
        yield
    except DockerException as error:
        raise Refused(cause(error)) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise ConnectionError from error


def _tls(where: Endpoint) -> TLSConfig | bool:
    if where.socket_path or not (folder := where.certificates):
        return False
    authority, certificate, key = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=where.verify,
    )
