"""The Docker SDK's client, with workarounds for its defaults.

The private methods that `Client` overrides are in https://github.com/docker/docker-py/blob/main/docker/api/client.py

The SDK takes about 0.09 s to import, so only a run that uses Docker may import this module.
"""

import http.client
import json
from collections.abc import Iterable, Iterator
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
from lanes.executors.docker.client.api_errors import CUT_OFF, NO_ANSWER, Refused, cause, error_for_status
from lanes.executors.docker.client.endpoint import Endpoint
from lanes.executors.docker.client.sdk_transport import DaemonAdapter, Dial
from lanes.system.error_causes import root_cause

# The URLs of a daemon on a Unix socket or behind ssh have this address. Nothing connects to it.
_PLACEHOLDER_ADDRESS = "tcp://docker.invalid:2375"


class Client(APIClient):
    """The SDK's low-level client, connected through Lanes' own sockets.

    `dial` opens the connections to a daemon that has no TCP address. Without a `version`, the client asks the daemon.
    """

    # `requests` must ignore its environment variables, or REQUESTS_CA_BUNDLE would replace the daemon's certificate
    # authority: https://github.com/docker/docker-py/issues/2433
    trust_env = property(lambda _: False, lambda *_: None)
    _auth_configs: auth.AuthConfig

    def __init__(self, endpoint: Endpoint, timeout: int, dial: Dial | None, version: str = "") -> None:
        self._build_logins: list[registry_logins.Login] = []
        with translate_sdk_errors():
            # Without a version, the SDK would ask the daemon for one before Lanes' adapter is in place.
            if dial:
                super().__init__(_PLACEHOLDER_ADDRESS, MINIMUM_DOCKER_API_VERSION, timeout)
            else:
                super().__init__(endpoint.url, MINIMUM_DOCKER_API_VERSION, timeout, _tls_config(endpoint))
            adapter = DaemonAdapter(dial)
            self.mount("http://", adapter)
            self.mount("https://", adapter)
            proxies = self._general_configs.get("proxies", {})
            self._proxy_configs = ProxyConfig.from_dict(proxies.get(endpoint.url, proxies.get("default", {})))
            self._version = version or self._retrieve_server_version()

    @property
    def _general_configs(self) -> dict[str, Any]:
        """The content of Docker's `config.json`, with undecodable logins made empty. The SDK would raise on those."""
        return self._config_file

    @_general_configs.setter
    def _general_configs(self, config: dict[str, Any]) -> None:
        self._config_file = registry_logins.without_broken_logins(config)

    def request_start(self, container: str) -> None:
        """Start a container. Unlike `SocketClient`, the SDK waits for the reply, so none is pending."""
        self.start(container)

    def login_for(self, image: str) -> registry_logins.Login:
        """Return the user's login for the registry of `image`."""
        return registry_logins.login_for(self._auth_configs, image)

    def set_build_logins(self, images: Iterable[str]) -> None:
        """Look up the registry credentials for these images, and store them to send with the next build request."""
        self._build_logins = [self.login_for(image) for image in images]

    def _set_auth_headers(self, headers: dict[str, Any]) -> None:
        """Add the stored logins, and those from `set_build_logins`, to the headers of a build request.

        The SDK would run every credential helper, and give up if one fails:
        https://github.com/docker/docker-py/issues/3379
        """
        by_registry = dict(self._auth_configs.auths)
        for login in self._build_logins:
            registry = login.registry
            if registry == auth.INDEX_NAME:  # The daemon knows Docker Hub by its URL.
                registry = auth.INDEX_URL
            by_registry[registry] = login.credentials
        headers["X-Registry-Config"] = auth.encode_header(by_registry)

    def proxy_variables(self) -> dict[str, str]:
        """Return the variables that `docker run` gives a container for the `proxies` in the user's Docker config."""
        return {name: str(value) for name, value in self._proxy_configs.get_environment().items()}

    def _retrieve_server_version(self) -> str:
        """Return the daemon's API version from a ping, as the `docker` command does.

        The SDK would request /version, which is slower because the daemon starts two programs to answer it.
        """
        reply = self.get(f"{self.base_url}/_ping", timeout=self.timeout)
        return reply.headers.get("API-Version") or str(self.version(api_version=False)["ApiVersion"])

    def _disable_socket_timeout(self, socket: object) -> None:
        """Do nothing, so that a stream keeps its timeout. Without the timeout, a hung daemon would hang Lanes."""

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follow no redirect. The daemon redirects a name with `//` in it to the name of a different object."""

    def _raise_for_status(self, response: requests.Response) -> None:
        """Raise `Refused`, or one of its subclasses, in place of the SDK's own error."""
        status = f"status {response.status_code} {response.reason}"
        if response.status_code == http.HTTPStatus.MOVED_PERMANENTLY:
            raise Refused(status)
        try:
            super()._raise_for_status(response)  # type: ignore[misc]
        except APIError as error:
            raise error_for_status(response.status_code, str(error.explanation or status)) from None


@contextmanager
def translate_sdk_errors() -> Iterator[None]:
    """Turn the errors of the SDK and its libraries into `Refused` and `ConnectionError`.

    Callers can catch those without importing the SDK.
    """
    try:
        yield
    except DockerException as error:
        raise Refused(cause(error)) from error
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        original = root_cause(error)
        if isinstance(original, http.client.BadStatusLine):
            raise ConnectionError(NO_ANSWER) from None
        if isinstance(original, json.JSONDecodeError | http.client.IncompleteRead):
            raise ConnectionError(CUT_OFF) from None
        raise ConnectionError from error


def _tls_config(endpoint: Endpoint) -> TLSConfig | bool:
    """Return the TLS settings for the certificates that exist in the endpoint's folder, or False for no TLS."""
    folder = endpoint.certificates
    if not folder:
        return False
    authority = folder / "ca.pem"
    certificate = folder / "cert.pem"
    key = folder / "key.pem"
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=endpoint.verify,
    )
