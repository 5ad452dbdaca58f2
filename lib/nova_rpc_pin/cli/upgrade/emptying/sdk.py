"""The transport that sends requests to OpenStack, with the operator's own `clouds.yaml` or `OS_*` variables."""

from __future__ import annotations

import asyncio
import concurrent.futures
import logging
import threading
from typing import Any

import keystoneauth1.exceptions
import openstack
import openstack.exceptions
import yaml

from ....errors import InputError
from ..juju.client import cause_in
from ..juju.workstation import OpenStack, Response

_TIMEOUT_SECONDS = 120
# These are the microversions of Ussuri, the oldest release that the charm runs beside.
_MICROVERSIONS = {"compute": "2.87", "placement": "1.36"}
# Close each connection, because a controller's drain would otherwise wait for an idle connection of ours.
_HEADERS = {"Connection": "close"}
_HOW = (
    "Source an administrator's openrc, or name a cloud of clouds.yaml with --os-cloud. A clouds.yaml that is "
    "not YAML may have been ignored"
)


class Sdk(OpenStack):
    def __init__(self, cloud: str | None) -> None:
        """Read the operator's settings. No request is sent yet."""
        # Silence these loggers, since whatever they warn of also comes back as an error.
        for name in ("openstack", "keystoneauth"):
            logging.getLogger(name).addHandler(logging.NullHandler())
        try:
            self._connection: Any = openstack.connect(
                cloud=cloud, app_name="nova-rpc-pin", api_timeout=_TIMEOUT_SECONDS
            )
        # The error's own message quotes the line, which may have the password.
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f"{mark.name} is not YAML at line {mark.line + 1}" if mark else "clouds.yaml is not YAML"
            raise InputError(f"--empty-hosts: {where}") from None
        except (openstack.exceptions.SDKException, keystoneauth1.exceptions.ClientException) as error:
            raise InputError(f"--empty-hosts: {cause_in(str(error)).rstrip('.')}. {_HOW}") from None
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                "--empty-hosts: clouds.yaml does not have the form that openstacksdk reads"
            ) from None
        self._discovering = threading.Lock()

    async def request(self, service: str, method: str, path: str, body: object = None) -> Response:
        """Send the request from its own daemon thread.

        An executor is not used, because the command would have to wait for its threads on exit.
        """
        answer: concurrent.futures.Future[Response] = concurrent.futures.Future()

        def ask() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(self._request(service, method, path, body))
                except Exception as error:
                    answer.set_result(Response(400, fault=f"openstacksdk has raised {type(error).__name__}"))

        threading.Thread(target=ask, daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(answer), 2 * _TIMEOUT_SECONDS)
        except asyncio.TimeoutError:
            return Response(0, fault="no answer has come")

    def _request(self, service: str, method: str, path: str, body: object) -> Response:
        try:
            with self._discovering:
                self.user = self._connection.session.get_user_id()
                proxy = getattr(self._connection, service)
            reply = proxy.request(
                path,
                method,
                json=body,
                headers=_HEADERS,
                microversion=_MICROVERSIONS[service],
                raise_exc=False,
            )
        except keystoneauth1.exceptions.HttpError as error:
            return Response(error.http_status, fault=cause_in(str(error)))
        except (keystoneauth1.exceptions.SSLError, keystoneauth1.exceptions.CatalogException) as error:
            return Response(400, fault=cause_in(str(error)))
        except (openstack.exceptions.SDKException, keystoneauth1.exceptions.ClientException) as error:
            return Response(0, fault=cause_in(str(error)))
        try:
            return Response(reply.status_code, reply.json() if reply.content else {})
        except ValueError:  # A proxy has answered, and not the service.
            return Response(max(reply.status_code, 400), fault="its answer is not JSON")
