"""Serves the real placement."""

import sys
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

from placement.wsgi.api import application


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 128


make_server(sys.argv[1], 8778, application, Server).serve_forever()
