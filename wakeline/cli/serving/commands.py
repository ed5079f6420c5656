"""The commands that run an app's agents: `worker` and `dev`."""

import asyncio
import contextlib
import shlex
from dataclasses import replace
from typing import Annotated, TypeAlias
from urllib.parse import urlsplit

from cyclopts import Parameter

from wakeline.cli.arguments.options import Archive, Namespace, Url
from wakeline.cli.output import terminal
from wakeline.cli.serving.gateway import Host, Port, dev_gateway, print_inspector_address
from wakeline.cli.serving.worker_settings import Level, WorkerSettings
from wakeline.workers.common import settings
from wakeline.workers.common.logs import log

_DEFAULTS = WorkerSettings()

AppName: TypeAlias = Annotated[
    str, Parameter(help="A .py file or a module. Add :NAME to serve only that agent or list of agents.")
]
OwnUrl: TypeAlias = Annotated[
    Url, Parameter(help="A Redis URL to use instead of a private server. Default: WAKELINE_URL.")
]


def worker(app: AppName, /, *, options: WorkerSettings = _DEFAULTS) -> None:
    """It never starts a Redis server. It logs a line that begins with `Ready` once it takes prompts. After
    SIGTERM or Ctrl-C, it waits for the calls in flight and hands its sessions to other workers. A second
    signal ends it at once.

    Each option has an environment variable, such as `WAKELINE_METRICS_PORT` for `--metrics-port`.
    """
    from wakeline.cli.arguments.apps import load_app
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving.health import Health
    from wakeline.cli.serving.metrics import serve_metrics
    from wakeline.cli.serving.processes import supervise
    from wakeline.cli.serving.worker_process import location, make_worker, serve
    from wakeline.client.connection import url_from

    config = replace(options, app=app).with_variables()
    start_logging(config.log_level, config.log_format)
    if config.processes and config.processes > 1:
        return supervise(config, config.processes)
    loaded, found_url = load_app(app), url_from(config.url)
    one, health = make_worker(loaded, found_url, config), Health()
    metrics_note = serve_metrics(one.metrics, health, config)
    return serve(
        one, health, config, lambda: log.info("Ready on %s.%s", location(found_url, config), metrics_note)
    )


def dev(
    app: AppName,
    /,
    *,
    url: OwnUrl = None,
    namespace: Namespace = None,
    archive: Archive = None,
    host: Host = None,
    port: Port = None,
    log_level: Level = None,
) -> None:
    """Unless it has a URL, it starts a Redis server under `./.wakeline/` and stops it at the end. The data
    stays. With the `archive` extra, that server's archive is `./.wakeline/archive/`. Other commands that you
    run in this folder find the server by themselves.

    It always runs one process, and reads the other settings of `wakeline worker` from their environment
    variables.
    """
    from wakeline.cli.arguments.apps import load_app
    from wakeline.cli.output.log_format import start_logging
    from wakeline.cli.serving.health import Health
    from wakeline.cli.serving.metrics import serve_metrics
    from wakeline.cli.serving.worker_process import location, make_worker, serve
    from wakeline.dev import private_archive
    from wakeline.dev.private_server import DEFAULT_FOLDER, private_server

    config = WorkerSettings(app=app, url=url, namespace=namespace, log_level=log_level).with_variables()
    start_logging(config.log_level, config.log_format)
    loaded, given = load_app(app), url or settings.variable("url")
    with contextlib.nullcontext(given) if given else private_server() as found_url:
        if not given and archive is None:
            archive = (
                settings.variable("archive")
                or asyncio.run(private_archive.recorded_url(found_url, namespace))
                or private_archive.default_url()
            )
        gateway = dev_gateway(found_url, config, host, port)
        one, health = make_worker(loaded, found_url, replace(config, archive=archive)), Health()
        metrics_note = serve_metrics(one.metrics, health, config)

        def on_ready() -> None:
            log.info("Ready on %s.%s", location(found_url, config), metrics_note)
            keeping = "" if given else f" The private Redis keeps its data in ./{DEFAULT_FOLDER}/."
            if archive:
                place = (
                    f"./{private_archive.FOLDER}/" if archive == private_archive.default_url() else archive
                )
                log.info("Idle sessions and large files are archived in %s", place)
            with contextlib.suppress(BrokenPipeError):  # It serves even if nobody reads this.
                print_inspector_address(gateway)
                # A workflow whose input is JSON would refuse the greeting.
                first = min(loaded.agents, key=lambda each: bool(getattr(each, "_input", None)))
                text = "JSON" if getattr(first, "_input", None) else "Hello there"
                _say_how_to_talk(first.name, text, found_url, config, keeping)

        serve(one, health, config, on_ready, companion=gateway.serving() if gateway else None)


def _say_how_to_talk(agent: str, text: str, url: str, config: WorkerSettings, keeping: str) -> None:
    from wakeline.client.connection import is_in_memory, prompts_stream, redacted_url

    console = terminal.stdout()
    if is_in_memory(url):
        console.print(
            "\nIts data is in this process alone, so no other terminal reaches it. Ctrl-C stops it.\n"
        )
        return
    shown = redacted_url(url)
    flags = ["--url", shown] if config.url else []
    flags += ["--namespace", config.namespace] if config.namespace else []
    server = ["-s", urlsplit(url).path] if url.startswith("unix://") else ["-u", shown]
    prompts = prompts_stream(config.namespace)

    def show(*words: str) -> None:
        console.print(f"  {terminal.one_line(shlex.join(words))}", style="cyan")

    console.print("\nTalk to it from another terminal, in this folder:")
    show("wakeline", "send", agent, text, *flags)
    show("wakeline", "chat", agent, *flags)
    console.print("Or from any language:")
    show("redis-cli", *server, "XADD", prompts, "*", "agent", agent, "text", text)
    if shown != url:
        console.print("The URL's credentials and options are left out above. Add them.")
    console.print(f"Ctrl-C stops it.{keeping}\n")
