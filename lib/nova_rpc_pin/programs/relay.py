"""Divert new messages from this host's conductor and scheduler, which would drop some as they stop.

RabbitMQ gives a queue's messages to its consumer of the highest priority, so this program gets them all. It
passes each to another host's own queue. The copy and the acknowledgement are one transaction, so however this
program ends, a message has either been passed on or goes back on the shared queue, and never both.

nova-rpc-pin runs this under Nova's interpreter, as Nova's user, so it keeps to syntax that Python 2.7 accepts.
An exception is reported by its class name alone, because its message can hold a password.
"""

import errno
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

PRIORITY = 10  # Nova's own consumers have priority 0.
# The conductor's workers get this long to finish the builds and migrations that they have begun.
FINISH_SECONDS = 30
# With no other host, the workers must go on serving, so their finish cannot be seen. The relay waits this long instead.
ALONE_SECONDS = 10
# The services get this long to read what RabbitMQ has already sent them.
QUIET_SECONDS = 2
LOOK_SECONDS = 0.5
# This is the longest that a message waits in the relay, if it arrived while RabbitMQ was answering another request.
WAIT_SECONDS = 0.02
# RabbitMQ removes the queue that keeps an exchange in being after this long, which is more than any turn takes.
KEEP_SECONDS = 6 * 3600


class Broker:
    """RabbitMQ, reached as Nova reaches it: the same brokers, virtual host, credentials and TLS."""

    def __init__(self):  # type: () -> None
        from nova import rpc

        # oslo.messaging has no public access to its connection. The connection is cloned, because its publisher
        # confirms rule out transactions.
        with rpc.TRANSPORT._driver._get_connection("listen") as lease:
            self._connection = lease.connection.connection.clone(transport_options={})
        self._channel = self._connection.channel()
        self._channel.auto_decode = False
        self._channel.tx_select()

    def consume(self, queue, receive):  # type: (str, object) -> None
        self._channel.basic_consume(queue, callback=receive, arguments={"x-priority": PRIORITY})

    def claim(self, queue):  # type: (str) -> None
        """Declare an exclusive queue, which exists for as long as this connection lasts."""
        self._channel.queue_declare(queue, exclusive=True)

    def consumers(self, queue):  # type: (str) -> int | None
        """Return the number of the queue's consumers, or None if there is no such queue."""
        from amqp import exceptions

        # A separate channel is used, because RabbitMQ closes a channel whose request it refuses.
        channel = self._connection.channel()
        try:
            return channel.queue_declare(queue, passive=True).consumer_count
        except exceptions.NotFound:
            return None
        except exceptions.ResourceLocked:
            return 0
        finally:
            channel.close()

    def keep_exchange(self, exchange):  # type: (str) -> None
        """Bind a queue that holds no messages to a fanout exchange, so that RabbitMQ does not delete the exchange.

        It would do so when the last listener stops. A compute declares the exchange only once for each connection, so
        its next cast would fail, and put a guest that it is rebuilding in ERROR.
        """
        from amqp import exceptions

        channel, queue = self._connection.channel(), "nova-rpc-pin.keeping." + exchange
        arguments = {"x-expires": KEEP_SECONDS * 1000, "x-max-length": 0}
        try:
            channel.queue_declare(queue, durable=True, auto_delete=False, arguments=arguments)
            channel.queue_bind(queue, exchange)
        except exceptions.NotFound:
            return  # No service listens there, so this stop deletes nothing.
        finally:
            channel.close()

    def pass_on(self, message, queue):  # type: (object, str) -> None
        delivery = message.delivery_info
        self._channel.basic_publish(message, exchange=delivery["exchange"], routing_key=queue)
        self._channel.basic_ack(delivery["delivery_tag"])

    def commit(self):  # type: () -> None
        self._channel.tx_commit()

    def begins_a_task(self, message):  # type: (object) -> bool
        """Return whether the message begins a conductor task, such as a build or a migration.

        The conductor's other messages are database calls, which a task may be waiting for.
        """
        envelope = self._channel.message_to_python(message).payload
        return json.loads(envelope["oslo.message"]).get("namespace") == "compute_task"

    def wait(self, seconds):  # type: (float) -> None
        self._connection.heartbeat_check()
        try:
            self._connection.drain_events(timeout=seconds)
        except socket.timeout:
            return


class Topic:
    """One shared queue, `conductor` or `scheduler`, and the messages that we have taken from it."""

    def __init__(self, broker, name, host, others):  # type: (Broker, str, str, list) -> None
        self._broker, self._name, self._host, self._others = broker, name, host, others
        self._held = []
        self.peers = []
        broker.claim(self._stopping(host))
        broker.consume(name, self._held.append)

    def _queue(self, host):  # type: (str) -> str
        return "%s.%s" % (self._name, host)

    def _stopping(self, host):  # type: (str) -> str
        """Return the name of the queue whose existence tells other relays to send that host nothing."""
        return "nova-rpc-pin.stopping." + self._queue(host)

    def find_peers(self):  # type: () -> None
        consumers = self._broker.consumers
        serving = [host for host in self._others if consumers(self._queue(host))]
        self.peers = [host for host in serving if consumers(self._stopping(host)) is None]

    def keep_fanout(self):  # type: () -> None
        """Keep the topic's fanout exchange through this stop, unless another host listens to it."""
        if not self.peers:
            self._broker.keep_exchange(self._name + "_fanout")

    def divert(self):  # type: () -> None
        """Pass the held messages on to other hosts. If no other host is serving, keep holding them."""
        if self.peers:
            self._pass_on(self._held[:], self.peers)

    def let_tasks_finish(self):  # type: () -> None
        """Divert the held messages, or with no other host hold back only those that begin a task.

        The other messages go to this host's own queue, because the tasks under way may need them.
        """
        if self.peers:
            self.divert()
        else:
            self._pass_on([each for each in self._held if not self._broker.begins_a_task(each)], [self._host])

    def _pass_on(self, messages, hosts):  # type: (list, list) -> None
        for message in messages:
            self._broker.pass_on(message, self._queue(random.choice(hosts)))
            self._held.remove(message)
        if messages:
            self._broker.commit()


class Relay:
    def __init__(self, broker, topics, hook):  # type: (Broker, list, int) -> None
        self._broker, self._topics, self._hook = broker, topics, hook
        self._looked = 0.0

    def run(self, conductor):  # type: (int) -> None
        """Divert messages until the hook ends. Notify systemd of readiness once the services can stop safely."""
        self._look()
        for topic in self._topics:
            topic.keep_fanout()
        if all(topic.peers for topic in self._topics):
            self._serve(Topic.divert, QUIET_SECONDS)
            self._retire(children(conductor))
        else:
            self._serve(Topic.let_tasks_finish, ALONE_SECONDS)
            self._serve(Topic.divert, QUIET_SECONDS)
        tell_systemd(b"READY=1")
        self._serve(Topic.divert, float("inf"))

    def _retire(self, workers):  # type: (list) -> None
        """Send SIGTERM to the conductor's workers, and wait for them to finish their tasks.

        A worker that is signalled alone finishes its tasks, and the relay keeps new ones from its successor. `systemctl
        stop` signals the workers' parent too, which then cuts them short.
        """
        if not is_running(self._hook):
            return
        for worker in workers:
            os.kill(worker, signal.SIGTERM)
        deadline = time.time() + FINISH_SECONDS
        while time.time() < deadline and is_running(self._hook) and any(map(is_running, workers)):
            self._serve(Topic.divert, LOOK_SECONDS)

    def _serve(self, step, seconds):  # type: (object, float) -> None
        deadline = time.time() + seconds
        while time.time() < deadline and is_running(self._hook):
            if abs(time.time() - self._looked) > LOOK_SECONDS:
                self._look()
            for topic in self._topics:
                step(topic)
            self._broker.wait(WAIT_SECONDS)

    def _look(self):  # type: () -> None
        for topic in self._topics:
            topic.find_peers()
        self._looked = time.time()


def is_running(pid):  # type: (int) -> bool
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True


def children(parent):  # type: (int) -> list
    if not parent:
        return []
    pgrep = subprocess.Popen(["pgrep", "--parent", str(parent)], stdout=subprocess.PIPE)
    return [int(pid) for pid in pgrep.communicate()[0].split()]


def tell_systemd(state):  # type: (bytes) -> None
    address = os.environ["NOTIFY_SOCKET"]
    if address.startswith("@"):
        address = "\0" + address[1:]
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(state, address)


def main(files, hook, conductor, *names):  # type: (str, str, str, *str) -> None
    """Run the relay for the named topics.

    `hook` and `conductor` are process IDs. `conductor` is 0 if the conductor is not about to stop.
    """
    from nova import conf, config, context, objects

    objects.register_all()
    config.parse_args([sys.argv[0]] + ["--config-file=" + path for path in files.split(",")])
    host, admin = conf.CONF.host, context.get_admin_context()
    others = {}
    for name in names:
        rows = objects.ServiceList.get_by_binary(admin, "nova-" + name, include_disabled=True)
        others[name] = sorted({row.host for row in rows} - {host})
    broker = Broker()
    topics = [Topic(broker, name, host, others[name]) for name in names]
    Relay(broker, topics, int(hook)).run(int(conductor))


if __name__ == "__main__":
    code = 0
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.stdout.write("nova-rpc-pin: the relay failed with %s\n" % type(error).__name__)
        sys.stdout.flush()
        code = 1
    os._exit(code)  # The messaging and database layers can hang in their exit handlers.
