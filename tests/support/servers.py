"""Real Postgres, PgBouncer and Redis, each on a free loopback port and in a folder of its own."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

import psycopg
import redis

from tests.support.certificates import self_signed

T = TypeVar("T")

TOOLS = Path(__file__).parents[2] / ".cache" / "tools" / "bin"
"""Where scripts/install-test-programs puts what it gets from conda-forge."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate: Callable[[], T], timeout: float = 30, what: str = "a condition") -> T:
    """The first true value that `predicate` gives."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(0.02)
    return value


def find_program(name: str) -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), *debian, "/usr/sbin", TOOLS]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise FileNotFoundError(f"The tests need {name}. Run scripts/install-test-programs.")
    return Path(found)


class _Server:
    """`stop` keeps the folder and the port for the next `start`. `close` removes the folder."""

    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"casebook-{type(self).__name__.lower()}-"))
        self.process: subprocess.Popen | None = None
        self._account: dict[str, object] = {}

    def _command(self) -> list[object]:
        raise NotImplementedError

    def _answers(self) -> bool:
        raise NotImplementedError

    def _avoid_root(self) -> None:
        """For a server that refuses to run as root."""
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)

    def _spawn(self, command: list[object]) -> subprocess.Popen:
        with (self.folder / "log").open("a") as log:
            arguments = list(map(str, command))
            return subprocess.Popen(
                arguments, cwd=self.folder, stdout=log, stderr=log, **self._account
            )

    def _failed(self) -> RuntimeError:
        log = (self.folder / "log").read_text()
        return RuntimeError(f"{type(self).__name__} did not start:\n{log}")

    def start(self) -> None:
        if self.process:
            return
        self.process = process = self._spawn(self._command())
        wait_until(lambda: process.poll() is not None or self._answers(), 60, type(self).__name__)
        if process.poll() is not None:
            self.process = None
            raise self._failed()

    def stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Postgres(_Server):
    stop_signal = signal.SIGINT  # A fast shutdown, which does not wait for clients to leave.

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._data = self.folder / "data"
        self._avoid_root()

    def _command(self) -> list[object]:
        programs = find_program("postgres").resolve().parent
        if not self._data.exists():
            options = ["--username=casebook", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            if self._spawn([programs / "initdb", "--no-sync", *options, self._data]).wait():
                raise self._failed()
        settings = [
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--max_connections=300",
            "--fsync=off",
            "--full_page_writes=off",
        ]
        return [programs / "postgres", "-D", self._data, *settings]

    def _url(self, database: str) -> str:
        return f"postgresql://casebook@127.0.0.1:{self.port}/{database}"

    def _answers(self) -> bool:
        try:
            psycopg.connect(self._url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self) -> str:
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)


class PgBouncer(_Server):
    """Two connections to `postgres`, which change hands after every transaction."""

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        self._postgres = postgres
        self._avoid_root()

    def _command(self) -> list[object]:
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port} user=casebook\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
        return [find_program("pgbouncer"), "pgbouncer.ini"]

    def _answers(self) -> bool:
        return "process up" in (self.folder / "log").read_text()

    def new_database(self) -> str:
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")


class Redis(_Server):
    """It saves nothing, so a restart loses every message."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()

    def _command(self) -> list[object]:
        address = ["--bind", "127.0.0.1", "--port", self.port]
        return [find_program("redis-server"), *address, "--save", "", "--databases", 1024]

    def _client(self) -> redis.Redis:
        return redis.Redis("127.0.0.1", self.port, retry=None)

    def _answers(self) -> bool:
        try:
            with self._client() as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def flush(self) -> None:
        with self._client() as client:
            client.flushall()

    def new_url(self) -> str:
        return f"redis://127.0.0.1:{self.port}/{next(self._numbers)}"


class TlsRedis(Redis):
    """It also listens with TLS, under a certificate for `localhost` that no system trusts."""

    def __init__(self) -> None:
        super().__init__()
        self.tls_port = free_port()
        self.certificate, self._key = self_signed(self.folder)

    def _command(self) -> list[object]:
        files = ["--tls-cert-file", self.certificate, "--tls-key-file", self._key]
        return [
            *super()._command(),
            "--tls-port",
            self.tls_port,
            "--tls-auth-clients",
            "no",
            *files,
        ]
