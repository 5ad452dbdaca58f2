"""Stands in for Keystone, Glance, Neutron and Cinder, with just what Nova asks of them."""

import json
import re
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

ADDRESS, COMPUTE = sys.argv[1:]
URL = f"http://{ADDRESS}:5000"
PROJECT = "1" * 32
TOKEN = "admin"  # Placement's noauth2 treats this token as an administrator's.
# The project and the roles of each token.
USERS = {
    TOKEN: (PROJECT, ("admin", "member", "reader", "service")),
    "tenant": (PROJECT, ("member", "reader")),
    "other-admin": ("3" * 32, ("admin", "member", "reader")),
}
ENDPOINTS = {
    "identity": URL,
    "compute": COMPUTE,
    "image": f"{URL}/image",
    "network": f"{URL}/network",
    "volumev3": f"{URL}/volume/v3/{PROJECT}",
    "block-storage": f"{URL}/volume/v3/{PROJECT}",
    "placement": f"http://{ADDRESS}:8778",
}
VERSIONS = {"image": "v2", "network": "v2.0", "volume": "v3"}
VOLUME = r"/volume/v3/\w+"

routes = []
agents = {}  # Whether each network agent sends heartbeats, keyed by the short name of its host.
attachments = {}
snapshots = {}  # The status of each snapshot image, keyed by its ID.


def route(methods, path):
    def register(answer):
        routes.append((methods.split(), re.compile(path), answer))
        return answer

    return register


@route("GET", r"/(image|network|volume)(?:/v[\d.]+)?/?")
def versions(_, service):
    version = {
        "id": VERSIONS[service],
        "status": "CURRENT",
        "links": [{"rel": "self", "href": f"{URL}/{service}/{VERSIONS[service]}/"}],
    }
    if service == "volume":
        version.update(id="v3.0", min_version="3.0", version="3.70")
    return {"versions": [version]}


@route("GET", "/(?:v3/?)?")
def keystone_versions(_):
    return {"versions": [{"id": "v3", "status": "CURRENT", "links": [{"rel": "self", "href": f"{URL}/v3/"}]}]}


@route("GET POST", "/v3/auth/tokens")
def token(request):
    name = request.get("subject", TOKEN)
    project, roles = USERS[name]
    domain = {"id": "default", "name": "Default"}
    catalog = [
        {
            "type": kind,
            "name": kind,
            "endpoints": [
                {"region": "RegionOne", "region_id": "RegionOne", "interface": side, "url": url}
                for side in ("public", "internal", "admin")
            ],
        }
        for kind, url in ENDPOINTS.items()
    ]
    return {
        "token": {
            "methods": ["password"],
            "expires_at": "2999-01-01T00:00:00.000000Z",
            "user": {"id": "2" * 32, "name": name, "domain": domain},
            "project": {"id": project, "name": "admin", "domain": domain},
            "roles": [{"id": role, "name": role} for role in roles],
            "catalog": catalog,
        }
    }


@route("GET", "/image/v2/schemas/image")
def image_schema(_):
    return {
        "name": "image",
        "properties": {key: {"is_base": not key.startswith("hw_")} for key in image(None, "")},
    }


@route("GET PATCH", r"/image/v2/images/([\w-]+)")
def image(_, image_id):
    return {
        "id": image_id,
        "name": "empty",
        "status": snapshots.get(image_id, "active"),
        "visibility": "public",
        "container_format": "bare",
        "disk_format": "raw",
        "size": 1,
        "min_disk": 0,
        "min_ram": 0,
        "hw_machine_type": "q35",  # nova-status warns of guests that have none.
    }


@route("POST", "/image/v2/images")
def create_image(_):
    image_id = str(uuid.uuid4())
    snapshots[image_id] = "queued"
    return image(None, image_id)


@route("PUT", r"/image/v2/images/([\w-]+)/file")
def upload_image(_, image_id):
    if snapshots[image_id] == "queued":
        snapshots[image_id] = "active"
    return {}


@route("DELETE", r"/image/v2/images/([\w-]+)")
def delete_image(_, image_id):
    snapshots[image_id] = "deleted"
    return {}


@route("PUT", r"/network/v2.0/agents/([\w.-]+)")
def set_agent(body, host):
    """Set whether a host's agent sends heartbeats. This call is for tests: Neutron does not have it."""
    agents[host] = body["alive"]
    return {}


@route("GET", "/network/v2.0/agents")
def list_agents(request):
    """List a host's agent. A silent agent is still reported as alive, as Neutron reports it for 75 s."""
    host = request.get("host")
    heard = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(None if agents.get(host) else 0))
    found = {"host": host, "binary": request.get("binary"), "alive": True, "heartbeat_timestamp": heard}
    return {"agents": [found] if host in agents else []}


@route("GET", r"/network/v2.0/([\w-]+)")
def nothing_in_the_network(_, collection):
    return {collection.replace("-", "_"): []}


@route("GET", rf"{VOLUME}/volumes/([\w-]+)")
def volume(_, volume_id):
    attached = any(a["volume_id"] == volume_id and a["status"] == "attached" for a in attachments.values())
    return {
        "volume": {
            "id": volume_id,
            "name": "empty",
            "description": "",
            "status": "in-use" if attached else "available",
            "size": 1,
            "availability_zone": "nova",
            "created_at": "2000-01-01T00:00:00",
            "attachments": [],
            "volume_type": "default",
            "snapshot_id": None,
            "bootable": "false",
            "metadata": {},
            "multiattach": False,
            "shared_targets": False,
            "service_uuid": None,
        }
    }


@route("GET", rf"{VOLUME}/volumes/[\w-]+/encryption")
def encryption(_):
    return {"encryption_key_id": None}


@route("POST", rf"{VOLUME}/volumes/([\w-]+)/action")
def volume_action(body, volume_id):
    """Answer Cinder's old attach API, which Nova uses while any compute is older than Queens."""
    if "os-attach" in body:
        attachments[volume_id] = {"id": volume_id, "volume_id": volume_id, "status": "attached"}
    return {"connection_info": {"driver_volume_type": "fake", "data": {}}}


@route("POST", f"{VOLUME}/attachments")
def create_attachment(body):
    key = str(uuid.uuid4())
    attachments[key] = {
        "id": key,
        "volume_id": body["attachment"]["volume_uuid"],
        "instance": body["attachment"]["instance_uuid"],
        "status": "reserved",
        "attach_mode": "rw",
        "connection_info": {"driver_volume_type": "fake"},
    }
    return {"attachment": attachments[key]}


@route("GET", f"{VOLUME}/attachments")
def list_attachments(request):
    def is_wanted(found):
        filters = {"instance_id": found.get("instance"), "volume_id": found["volume_id"]}
        return all(request.get(key, value) == value for key, value in filters.items())

    return {"attachments": list(filter(is_wanted, list(attachments.values())))}


@route("GET PUT", rf"{VOLUME}/attachments/([\w-]+)")
def attachment(_, key):
    return {"attachment": attachments[key]}


@route("POST", rf"{VOLUME}/attachments/([\w-]+)/action")
def complete_attachment(_, key):
    attachments[key]["status"] = "attached"
    return {}


@route("DELETE", rf"{VOLUME}/attachments/([\w-]+)")
def delete_attachment(_, key):
    attachments.pop(key, None)
    return {"attachments": []}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.read_body()
        if self.command == "GET":  # A GET has no body, so its query parameters take the body's place.
            body = dict(parse_qsl(self.path.partition("?")[2]), subject=self.subject)
        for methods, path, answer in routes:
            match = path.fullmatch(self.path.partition("?")[0])
            if match and self.command in methods:
                return self.reply(200, answer(body, *match.groups()))
        return self.reply(404, {"error": {"message": f"The lab has no {self.command} {self.path}"}})

    @property
    def subject(self):
        """Return the token that a service is validating, or the token that it gets when it logs in."""
        return self.headers.get("X-Subject-Token", TOKEN)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def read_body(self):
        """Return the request's JSON body. Only an image's data comes in chunks, and that is discarded."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        while size := int(self.rfile.readline(), 16):
            self.rfile.read(size + len("\r\n"))
        self.rfile.readline()
        return None

    def reply(self, status, document):
        content = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Subject-Token", self.subject)
        self.end_headers()
        self.wfile.write(content)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


Server((ADDRESS, 5000), Handler).serve_forever()
