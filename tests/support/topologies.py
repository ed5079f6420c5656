"""Sentinel groups and Clusters of real servers on loopback, tuned to form and to fail over quickly.

Every call blocks. From a test's event loop, use `asyncio.to_thread`.
"""

import contextlib
import random
import time

import redis

from tests.support.servers import RedisServer, free_port

SLOTS = 16384
_WAIT_SECONDS = 60
_REPLICATION = ("--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1, "--hz", 20)


def wait_for(condition, what):
    """Returns the condition's first true value. A server that is away or loading counts as false."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(redis.ConnectionError, redis.TimeoutError):
            if value := condition():
                return value
        time.sleep(0.03)
    raise TimeoutError(f"Gave up waiting until {what}.")


class _Group:
    """`servers` are those that hold data. `password` is theirs."""

    def __init__(self, arguments, binary, password):
        login = ("--requirepass", password, "--masterauth", password) if password else ()
        self._arguments, self._binary = (*_REPLICATION, *login, *arguments), binary
        self._password, self._login = password, f":{password}@" if password else ""
        self._stack = contextlib.ExitStack()
        self.servers = []

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.callback(self._stack.close)
            self._form()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def call(self, server, *command):
        return server.call(*command, password=self._password)

    def facts(self, server, section="replication"):
        return dict(line.split(":", 1) for line in self.call(server, "INFO", section).split() if ":" in line)

    def _add(self, *arguments):
        server = RedisServer(*self._arguments, *arguments, binary=self._binary)
        self.servers.append(self._stack.enter_context(server))
        return server

    def _on_port(self, port):
        return next(server for server in self.servers if server.port == int(port))

    def _is_synced(self, replica, master):
        facts = self.facts(replica)
        is_linked = (facts.get("master_port"), facts.get("master_link_status")) == (str(master.port), "up")
        return is_linked and f"port={replica.port},state=online" in self.call(master, "INFO", "replication")


class Sentinel(_Group):
    """A master, its replicas and three Sentinels: `with Sentinel("--appendonly", "yes") as group: ...`"""

    NAME = "main"

    def __init__(
        self, *arguments, replicas=2, down_after_ms=1000, binary=None, password=None, sentinel_password=None
    ):
        super().__init__(arguments, binary, password)
        self._replicas, self._down_after_ms = replicas, down_after_ms
        self._sentinel_password = sentinel_password
        self.sentinels = []

    @property
    def url(self):
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)
        query = f"?sentinel_password={self._sentinel_password}" if self._sentinel_password else ""
        return f"redis+sentinel://{self._login}{hosts}/{self.NAME}{query}"

    @property
    def master(self):
        return wait_for(self._agreed_master, "the Sentinels agree")

    @property
    def replicas(self):
        master = self.master
        return [server for server in self.servers if server is not master]

    def ask(self, sentinel, *command):
        return sentinel.call("SENTINEL", *command, password=self._sentinel_password)

    def fail_over(self):
        """Kill the master, and return once it is a synced replica of the new one."""
        old = self.master
        old.kill()
        old.start("--replicaof", "127.0.0.1", self.promoted(old).port)
        self.settle()

    def promoted(self, old):
        """Waits for the master that takes the place of `old`."""
        return wait_for(lambda: (new := self._agreed_master()) is not old and new, "a replica is promoted")

    def settle(self):
        """Returns once every replica is synced, and every Sentinel knows it."""
        wait_for(self._is_whole, "the group is whole")

    def _form(self):
        master = self._add()
        for _ in range(self._replicas):
            self._add().call("REPLICAOF", "127.0.0.1", master.port, password=self._password)
        wait_for(lambda: all(self._is_synced(each, master) for each in self.servers[1:]), "replicas sync")
        lines = [
            f"sentinel monitor {self.NAME} 127.0.0.1 {master.port} 2",
            f"sentinel down-after-milliseconds {self.NAME} {self._down_after_ms}",
            f"sentinel failover-timeout {self.NAME} 2000",
            f"sentinel parallel-syncs {self.NAME} 9",
            f"sentinel auth-pass {self.NAME} {self._password}" if self._password else "",
            f"requirepass {self._sentinel_password}" if self._sentinel_password else "",
        ]
        periods = ("INFO-PERIOD", 300, "PING-PERIOD", 200, "ASK-PERIOD", 200, "PUBLISH-PERIOD", 300)
        for _ in range(3):
            sentinel = RedisServer("--sentinel", binary=self._binary, config="\n".join(lines) + "\n")
            self.sentinels.append(self._stack.enter_context(sentinel))
            # On a busy machine a Sentinel may stall, and would then do nothing for 30 s.
            self.ask(sentinel, "DEBUG", *periods, "TILT-PERIOD", 500)
        self.settle()

    def _agreed_master(self):
        ports = {self.ask(each, "GET-MASTER-ADDR-BY-NAME", self.NAME)[1] for each in self.sentinels}
        return self._on_port(*ports) if len(ports) == 1 else None

    def _is_whole(self):
        master = self._agreed_master()
        if not master or not all(each is master or self._is_synced(each, master) for each in self.servers):
            return False
        for sentinel in self.sentinels:
            view = _pairs(self.ask(sentinel, "MASTER", self.NAME))
            replicas = map(_pairs, self.ask(sentinel, "REPLICAS", self.NAME))
            up = sum((each["flags"], each["master-link-status"]) == ("slave", "ok") for each in replicas)
            if (view["flags"], view["num-other-sentinels"], up) != ("master", "2", self._replicas):
                return False
        return True


class Cluster(_Group):
    """Masters with `replicas` each: `with Cluster("--appendonly", "yes") as cluster: ...`"""

    def __init__(self, *arguments, masters=3, replicas=1, node_timeout_ms=1000, binary=None, password=None):
        settings = ("--cluster-enabled", "yes", "--cluster-node-timeout", node_timeout_ms)
        settings += ("--cluster-replica-validity-factor", 0, "--cluster-allow-replica-migration", "no")
        super().__init__((*settings, *arguments), binary, password)
        self._masters, self._replicas = masters, replicas
        self._ids = {}

    @property
    def url(self):
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.servers[:3])
        return f"redis+cluster://{self._login}{hosts}"

    @property
    def masters(self):
        return list(self._shards(self._witness()))

    def master_of(self, slot, witness=None):
        ranges = self.call(witness or self._witness(), "CLUSTER", "SLOTS")
        return next(self._on_port(master[1]) for first, last, master, *_ in ranges if first <= slot <= last)

    def replicas_of(self, master):
        return self._shards(self._witness())[master]

    def fail_over(self, master=None):
        """Kill a master, any unless one is given. Returns once it is a synced replica of the new one."""
        old = master or random.choice(self.masters)
        old.kill()
        self.promoted(old)
        old.start()
        self.settle()

    def promoted(self, old):
        """Waits until no other node takes `old` for a master."""
        others = [server for server in self.servers if server is not old]
        wait_for(lambda: all(old not in self._shards(each) for each in others), "a replica is promoted")

    def settle(self):
        """Returns once every replica is synced, and all nodes agree on the layout."""
        wait_for(self._is_whole, "the Cluster is whole")

    def migrate(self, slot, keys_at_once=10):
        """Move a slot to another master, as `redis-cli --cluster reshard` does."""
        with self.migrating(slot) as move:
            while move(keys_at_once):
                pass

    @contextlib.contextmanager
    def migrating(self, slot):
        """Yields `move(count)`, which returns the keys that it moved. The rest are moved on leaving."""
        source, masters = self.master_of(slot), self.masters
        target = masters[(masters.index(source) + 1) % len(masters)]
        login = ("AUTH", self._password) if self._password else ()

        def move(count):
            if keys := self.call(source, "CLUSTER", "GETKEYSINSLOT", slot, count):
                self.call(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, *login, "KEYS", *keys)
            return keys

        self.call(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", self._ids[source])
        self.call(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", self._ids[target])
        try:
            yield move
        finally:
            while move(1000):
                pass
            for master in dict.fromkeys([target, source, *masters]):
                self.call(master, "CLUSTER", "SETSLOT", slot, "NODE", self._ids[target])
        wait_for(lambda: all(self.master_of(slot, each) is target for each in self.servers), "all know")

    def _form(self):
        buses, count = {}, self._masters
        for number in range(count * (1 + self._replicas)):
            server = self._add("--cluster-port", bus := free_port())
            buses[server], self._ids[server] = bus, self.call(server, "CLUSTER", "MYID")
            self.call(server, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, master in enumerate(self.servers[:count]):
            first, end = number * SLOTS // count, (number + 1) * SLOTS // count
            self.call(master, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)

        def know_each_other():
            missing = [
                (server, other)
                for server in self.servers
                for nodes in [self.call(server, "CLUSTER", "NODES")]
                for other in self.servers
                if self._ids[other] not in nodes
            ]
            for server, other in missing:
                self.call(server, "CLUSTER", "MEET", "127.0.0.1", other.port, buses[other])
            return not missing

        wait_for(know_each_other, "the nodes know each other")
        for number, replica in enumerate(self.servers[count:]):
            self.call(replica, "CLUSTER", "REPLICATE", self._ids[self.servers[number % count]])
        self.settle()

    def _witness(self):
        return next(server for server in self.servers if server.process.poll() is None)

    def _shards(self, witness):
        return {
            self._on_port(master[1]): sorted((self._on_port(each[1]) for each in replicas), key=id)
            for _, _, master, *replicas in self.call(witness, "CLUSTER", "SLOTS")
        }

    def _is_whole(self):
        shards = self._shards(self.servers[0])
        return (
            [len(replicas) for replicas in shards.values()] == [self._replicas] * self._masters
            and all(self._is_synced(each, master) for master in shards for each in shards[master])
            and all(self._shards(server) == shards for server in self.servers)
            and all("cluster_state:ok" in self.call(server, "CLUSTER", "INFO") for server in self.servers)
        )


def _pairs(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))
