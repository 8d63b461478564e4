"""Events about shutting the whole site down and starting it again."""

from reberth.events import facts
from reberth.services.projector.fold.table import Folds
from reberth.services.projector.state import Site, State

folds = Folds()


@folds.on
def _shutdown_began(state: State, event: facts.ShutdownBegan) -> None:
    if state.site is None or state.site.opened:
        up = ((name, host) for name, host in state.hosts.items() if host.state == "up")
        state.site = Site(event.position, {name: host.identity for name, host in up if host.boot})
    state.site.asked_at, state.site.deadline, state.site.startup = event.at, event.deadline, 0
    state.touch_all()


@folds.on
def _ready_for_off(state: State, event: facts.HostReadyForOff) -> None:
    state.host(event.host).ready_for_off = event.ready


@folds.on
def _startup_began(state: State, event: facts.StartupBegan) -> None:
    if site := state.site:
        site.startup = site.startup or event.position
        site.wait, site.forced = event.wait, event.forced
    state.touch_all()


@folds.on
def _opened(state: State, event: facts.SiteOpened) -> None:
    if state.site:
        state.site.opened = True
    state.touch_all()


@folds.on
def _startup_ended(state: State, event: facts.StartupEnded) -> None:
    state.site = None
    state.touch_all()
