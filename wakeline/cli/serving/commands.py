"""The commands that run an app's agents: `worker` and `dev`."""

import contextlib
import shlex
from typing import Annotated, TypeAlias
from urllib.parse import urlsplit

from cyclopts import Group, Parameter

from wakeline.cli.arguments.options import Durability, Namespace, Url
from wakeline.cli.output import terminal
from wakeline.cli.serving.gateway import Host, Port
from wakeline.cli.serving.worker_settings import LogFormat, LogLevel, WorkerSettings
from wakeline.workers.common import settings

_WORK = Group("Work", sort_key=2)
_WATCH = Group("Metrics and logs", sort_key=3)

AppName: TypeAlias = Annotated[
    str, Parameter(help="A .py file or a module. Add :NAME to serve only that agent or list of agents.")
]
Level: TypeAlias = Annotated[
    LogLevel | None, Parameter(group=_WATCH, help="The least that is logged. Default: info.")
]
OwnUrl: TypeAlias = Annotated[
    Url, Parameter(help="A Redis URL to use instead of a private server. Default: WAKELINE_URL.")
]


def worker(
    app: AppName,
    /,
    *,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
    concurrency: Annotated[
        int | None, Parameter(group=_WORK, help="Sessions that a process advances at once. Default: 64.")
    ] = None,
    processes: Annotated[int | None, Parameter(group=_WORK, help="Worker processes. Default: 1.")] = None,
    threads: Annotated[
        int | None,
        Parameter(group=_WORK, help="Plain-function tools at once in a process. Default: the concurrency."),
    ] = None,
    lease: Annotated[
        float | None,
        Parameter(group=_WORK, help="Seconds until a dead worker's sessions are taken over. Default: 5."),
    ] = None,
    drain: Annotated[
        float | None,
        Parameter(group=_WORK, help="Seconds to wait for calls in flight after SIGTERM. Default: 25."),
    ] = None,
    metrics_port: Annotated[
        int | None, Parameter(group=_WATCH, help="Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[
        str | None, Parameter(group=_WATCH, help="The address to serve them on. Default: 127.0.0.1.")
    ] = None,
    log_level: Level = None,
    log_format: Annotated[
        LogFormat | None, Parameter(group=_WATCH, help="The form of the log on stderr. Default: text.")
    ] = None,
) -> None:
    from wakeline.cli.arguments.apps import load_app
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving.metrics_server import serve_metrics
    from wakeline.cli.serving.processes import supervise
    from wakeline.cli.serving.worker_process import make_worker, serve, whereabouts
    from wakeline.client.locate import url_from
    from wakeline.workers.common.logs import log

    asked = WorkerSettings(
        app=app,
        url=url,
        namespace=namespace,
        durability=durability,
        concurrency=concurrency,
        threads=threads,
        lease=lease,
        drain=drain,
        processes=processes,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        log_level=log_level,
        log_format=log_format,
    ).with_variables()
    start_logging(asked.log_level, asked.log_format)
    if asked.processes and asked.processes > 1:
        return supervise(asked, asked.processes)
    loaded, found_url = load_app(app), url_from(url)
    one = make_worker(loaded, found_url, asked)
    metrics_note = serve_metrics(one.metrics, asked)
    return serve(one, asked, lambda: log.info("Ready on %s.%s", whereabouts(found_url, asked), metrics_note))


def dev(
    app: AppName,
    /,
    *,
    url: OwnUrl = None,
    namespace: Namespace = None,
    host: Host = None,
    port: Port = None,
    log_level: Level = None,
) -> None:
    from wakeline.cli.arguments.apps import load_app
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving import dev_gateway
    from wakeline.cli.serving.metrics_server import serve_metrics
    from wakeline.cli.serving.worker_process import make_worker, serve, whereabouts
    from wakeline.dev.private_server import DEFAULT_FOLDER, private_server
    from wakeline.workers.common.logs import log

    asked = WorkerSettings(app=app, url=url, namespace=namespace, log_level=log_level).with_variables()
    start_logging(asked.log_level, asked.log_format)
    loaded, given = load_app(app), url or settings.variable("url")
    with contextlib.nullcontext(given) if given else private_server() as found_url:
        gateway = dev_gateway.listen(found_url, asked, host, port)
        one = make_worker(loaded, found_url, asked)
        metrics_note = serve_metrics(one.metrics, asked)

        def on_ready() -> None:
            log.info("Ready on %s.%s", whereabouts(found_url, asked), metrics_note)
            keeping = "" if given else f" The private Redis keeps its data in ./{DEFAULT_FOLDER}/."
            dev_gateway.say_where(gateway)
            _say_how_to_talk(loaded.agents[0].name, found_url, asked, keeping)

        serve(one, asked, on_ready, beside=gateway.serving() if gateway else None)


def _say_how_to_talk(agent: str, url: str, asked: WorkerSettings, keeping: str) -> None:
    from wakeline.store.connection.endpoint import Endpoint
    from wakeline.store.keys import Keys

    endpoint, console = Endpoint(url), terminal.stdout()
    if endpoint.in_memory:
        console.print(
            "\nIts data is in this process alone, so no other terminal reaches it. Ctrl-C stops it.\n"
        )
        return
    shown = endpoint.shown
    flags = ["--url", shown] if asked.url else []
    flags += ["--namespace", asked.namespace] if asked.namespace else []
    server = ["-s", urlsplit(url).path] if url.startswith("unix://") else ["-u", shown]
    prompts = Keys(settings.namespace_from(asked.namespace), 1).prompts.decode()

    def show(*words: str) -> None:
        console.print(f"  {terminal.one_line(shlex.join(words))}", style="cyan")

    console.print("\nTalk to it from another terminal, in this folder:")
    show("wakeline", "send", agent, "Hello there", *flags)
    show("wakeline", "chat", agent, *flags)
    console.print("Or from any language:")
    show("redis-cli", *server, "XADD", prompts, "*", "agent", agent, "text", "Hello there")
    if shown != url:
        console.print("The URL's credentials and options are left out above. Add them.")
    console.print(f"Ctrl-C stops it.{keeping}\n")
