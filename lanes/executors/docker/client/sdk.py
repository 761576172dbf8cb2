"""The Docker SDK. Importing it takes a third as long as starting a container, so nothing imports this module early."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3
from docker import APIClient, auth
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.errors import APIError, DockerException
from docker.tls import TLSConfig
from docker.utils.proxy import ProxyConfig

from lanes.executors.docker.client import registry_logins
from lanes.executors.docker.client.api_errors import Refused, cause, error_for_status
from lanes.executors.docker.client.endpoint import Endpoint
from lanes.executors.docker.client.sdk_transport import DaemonAdapter, Dial

_NO_ADDRESS = "tcp://docker.invalid:2375"  # stands in the URLs of a daemon that is dialled another way


class Client(APIClient):
    """Ignores the variables of `requests`: REQUESTS_CA_BUNDLE would replace the daemon's own certificate authority."""

    trust_env = property(lambda _: False, lambda *_: None)
    _auth_configs: auth.AuthConfig

    def __init__(self, where: Endpoint, version: str | None, timeout: int, dial: Dial | None) -> None:
        """`dial` makes the connections to a daemon that has no TCP address."""
        self._build_logins: list[registry_logins.Login] = []
        with plain_errors():
            # The SDK would ask for the version before our adapter is in place, so it gets a provisional one.
            address, tls = (_NO_ADDRESS, False) if dial else (where.url, _tls(where))
            super().__init__(address, version or MINIMUM_DOCKER_API_VERSION, timeout, tls)
            adapter = DaemonAdapter(dial)
            self.mount("http://", adapter)
            self.mount("https://", adapter)
            proxies = self._general_configs.get("proxies", {})
            self._proxy_configs = ProxyConfig.from_dict(proxies.get(where.url, proxies.get("default", {})))
            self._version = version or self._retrieve_server_version()

    @property
    def _general_configs(self) -> dict[str, Any]:
        """Docker's `config.json`. The SDK would refuse to connect if any login in it were broken."""
        return self._config_file

    @_general_configs.setter
    def _general_configs(self, config: dict[str, Any]) -> None:
        self._config_file = registry_logins.without_broken_logins(config)

    def login_for(self, image: str) -> registry_logins.Login:
        return registry_logins.login_for(self._auth_configs, image)

    def log_in_for(self, images: Iterable[str]) -> None:
        """Give the next build the logins that it needs to pull these images."""
        self._build_logins = [self.login_for(image) for image in images]

    def _set_auth_headers(self, headers: dict[str, Any]) -> None:
        """Send a build its logins. The SDK would run every credential helper, and give up if one fails."""
        by_registry = dict(self._auth_configs.auths)
        for login in self._build_logins:
            by_registry[auth.INDEX_URL if login.registry == auth.INDEX_NAME else login.registry] = login.credentials
        headers["X-Registry-Config"] = auth.encode_header(by_registry)

    def begin_start(self, container: str) -> Callable[[], object]:
        """As `LocalClient` has it, but with nothing left to wait for."""
        self.start(container)
        return lambda: None

    def proxy_variables(self) -> dict[str, str]:
        """What `docker run` gives a container for the `proxies` in the user's Docker config."""
        return {name: str(value) for name, value in self._proxy_configs.get_environment().items()}

    def _retrieve_server_version(self) -> str:
        """As the `docker` command does. The SDK asks /version, for which the daemon starts two programs."""
        reply = self.get(f"{self.base_url}/_ping", timeout=self.timeout)
        return reply.headers.get("API-Version") or str(self.version(api_version=False)["ApiVersion"])

    def _disable_socket_timeout(self, socket: object) -> None:
        """Keep the timeout while a log or an archive is read. Without one, a daemon that hangs would hang Lanes."""

    def _raise_for_status(self, response: requests.Response) -> None:
        try:
            super()._raise_for_status(response)  # type: ignore[misc]
        except APIError as error:
            raise error_for_status(response.status_code, str(error.explanation or response.reason)) from None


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
    if not (folder := where.certificates):
        return False
    authority, certificate, key = (folder / f"{name}.pem" for name in ("ca", "cert", "key"))
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=where.verify,
    )
