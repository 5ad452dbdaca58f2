"""The steps that run on our charm's leader (check, pin, unpin and migrate), and the backups that precede them."""

from __future__ import annotations

from typing import Iterator

from ...openstack.projects import IRONIC, NOVA, Project
from ...protocol.options import MAX_EXCLUDED
from ...protocol.order import Goal
from ..juju_status import COMPUTE, CONTROLLER, Application
from ..progress import DataMigrationState, Flag
from ..steps import Action, Section, Step, StepKind
from ..upgrade import Upgrade
from . import deployment

DATABASES = ("mysql-innodb-cluster", "percona-cluster")


def on_leader(upgrade: Upgrade, name: str, **params: str) -> Action:
    return Action(name, (f"{deployment.hub(upgrade.status)}/leader",), tuple(params.items()))


def _for_project(upgrade: Upgrade, kind: StepKind, name: str, project: Project) -> Step:
    which = {"project": project.name} if upgrade.status.of_project(IRONIC) else {}
    return Step(kind, (project.name,), on_leader(upgrade, name, **which))


def backups(upgrade: Upgrade) -> Iterator[Step]:
    """Yield the charm guide's steps for backing up the databases.

    Deleted rows are archived first, since that also makes the backup's main tables smaller.
    """
    status = upgrade.status
    for app in status.of_charm(CONTROLLER):
        yield Step(StepKind.ARCHIVE, (app.name,), Action("archive-data", (_any_unit(app),)))
    for app in status.of_charm(*DATABASES):
        units = (_any_unit(app),)
        actions = [Action("mysqldump", units)]
        if app.charm == "percona-cluster":  # Percona's strict mode refuses the locks that the dump takes.
            loosen, restore = (
                Action("set-pxc-strict-mode", units, (("mode", m),)) for m in ("MASTER", "ENFORCING")
            )
            actions = [loosen, *actions, restore]
        yield from (Step(StepKind.BACK_UP, (app.name,), action) for action in actions)


def _any_unit(app: Application) -> str:
    return max(app.units, key=lambda unit: (unit.reachable, unit.leader)).name


def preparation_section(steps: list[Step]) -> Iterator[Section]:
    """Yield one titled section with all of these preparatory steps.

    They are kept together because the pin is the only one of them that the cloud shows to be done.
    """
    sentences = {
        StepKind.CHECK_ARCHIVE: "Check the package archives",
        StepKind.ARCHIVE: "Archive the deleted rows, and repeat until it says that nothing was archived",
        StepKind.BACK_UP: "Back up the databases, and copy the dump off that unit",
        StepKind.CHECK: "Run the pre-upgrade check, and continue only if it passes",
        StepKind.PIN: "Pin, and wait until status says `pinned`",
        StepKind.HOLD_COMPUTES: "Hold back restarts",
    }
    if steps:
        yield Section(". ".join(dict.fromkeys(sentences[step.kind] for step in steps)), steps)


def is_owed(upgrade: Upgrade, project: Project) -> bool:
    """Return whether `pin-rpc` has yet to run, or to finish."""
    state = upgrade.progress.of(project)
    if state is None or not state.pin or state.goal is Goal.PIN:
        return True
    # Upgrading a straggler is quicker than restarting every other host under its cap, and then again without.
    return state.has(Flag.ABOVE_CAP) and not upgrade.has_only_stragglers(project)


def ask_for_rpc_status(upgrade: Upgrade) -> Iterator[Section]:
    """Yield a section that asks for `rpc-status`, if `juju status` does not show which units are upgraded."""
    if upgrade.in_doubt:
        action = on_leader(upgrade, "rpc-status", format="json")
        title = (
            "Save this command's output, and plan again with --rpc-status. The steps below may include units "
            "that are done"
        )
        yield Section(title, [Step(StepKind.CHECK, (NOVA.name,), action)])


def pin(upgrade: Upgrade, project: Project, apps: list[Application]) -> Iterator[Step]:
    if project is NOVA and _check_is_owed(upgrade, apps):
        computes = (unit for app in upgrade.status.of_charm(COMPUTE) for unit in app.units)
        lost = ",".join([unit.name for unit in computes if not unit.reachable][:MAX_EXCLUDED])
        without = {"without": lost} if lost else {}
        check = on_leader(upgrade, "pre-upgrade-check", target=upgrade.target.name, **without)
        yield Step(StepKind.CHECK, (project.name,), check)
    if is_owed(upgrade, project):
        yield _for_project(upgrade, StepKind.PIN, "pin-rpc", project)


def _check_is_owed(upgrade: Upgrade, apps: list[Application]) -> bool:
    """Return whether the plan should run `pre-upgrade-check`.

    That check would fail while a controller is down for its turn, and once every unit has the target.
    """
    state = upgrade.progress.of(NOVA)
    if state is None:
        return any(app.shown_release() != upgrade.target.number for app in apps)
    if state.has(Flag.DRAINED):
        return False
    if is_owed(upgrade, NOVA):
        return any(unit.release < upgrade.target.number for unit in state.counted)
    # Between the pin and the first unit's upgrade, an active status means that the check would pass.
    return state.status != "active" and not upgrade.nova_has_begun


def may_need_unpin(upgrade: Upgrade, project: Project) -> bool:
    """Return whether there is, or may be, anything for `unpin-rpc` to do."""
    state = upgrade.progress.of(project)
    return state is None or bool(state.pin or state.goal) or state.has(Flag.CAPPED)


def unpin(upgrade: Upgrade, project: Project) -> Section:
    title = (
        f"Unpin {project.name.capitalize()} with a rolling restart, and wait until status says `not pinned`"
    )
    return Section(title, [_for_project(upgrade, StepKind.UNPIN, "unpin-rpc", project)])


def has_migrated(upgrade: Upgrade) -> bool:
    states = upgrade.progress.projects.values()
    return bool(states) and all(state.migration is DataMigrationState.DONE for state in states)


def migrate(upgrade: Upgrade) -> Section:
    projects = tuple(project.name for project in (IRONIC, NOVA) if upgrade.status.of_project(project))
    title = "Run the online data migrations, and wait until status no longer says `migrating`"
    return Section(title, [Step(StepKind.MIGRATE, projects, on_leader(upgrade, "migrate-data"))])
