"""Whether the Ironic API that is really on offer will do for the target Nova."""

from __future__ import annotations

from . import table
from .findings import Cause, Finding
from .releases import BY_NAME, BY_NUMBER, name_of
from .report import Report, Role
from .table import Release
from .versions import Version


def negotiate(target: Release, nova: list[Report], ironic: list[Report]) -> tuple[list[Finding], list[str]]:
    """Blockers and warnings. Behind a load balancer any API unit may answer, so the lowest offer counts."""
    users = [report for report in nova if report.ironic_filters is not None]
    apis = [
        r
        for r in ironic
        if r.role is Role.IRONIC_API or any(s.name != "ironic-conductor" for s in r.services)
    ]
    sources = [report for report in apis if report.running] or apis or users
    if not sources or target.needs_ironic_api is None:
        return [], []
    cure = "check that its API answers" if apis else "relate this charm to ironic-api"
    if unknown := [Cause.IRONIC_UNKNOWN.of(r.unit, cure=cure) for r in sources if r.ironic_api is None]:
        return unknown, []
    offers, source = min(((r.ironic_api[1], r) for r in sources if r.ironic_api), key=lambda found: found[0])

    def too_old(needs: Version, purpose: str = "") -> Finding:
        facts = {"target": target.name, "needs": needs, "purpose": purpose, "offers": offers}
        return Cause.IRONIC_TOO_OLD.of(source.unit, cure=_cure(needs, source if apis else None), **facts)

    blockers = [too_old(target.needs_ironic_api)] if offers < target.needs_ironic_api else []
    warnings, filters = [], {name for report in users for name in report.ironic_filters or ()}
    for feature in table.IRONIC_FEATURES:
        if target.number < BY_NAME[feature.since].number or offers >= feature.microversion:
            continue
        if feature.option in filters:
            purpose = f" for [ironic] {feature.option}, or it silently takes other computes' nodes"
            blockers.append(too_old(feature.microversion, purpose))
        else:
            warnings.append(
                f"Ironic offers API {offers}, so these are unavailable until {feature.microversion}: {feature.what}."
            )
    return blockers, warnings


def _cure(needs: Version, api: Report | None) -> str:
    first = next(
        (r.name for r in table.RELEASES if r.ironic_api and r.ironic_api >= needs), "a later release"
    )
    upgrade = f"upgrade Ironic to {first} or later, and unpin it"
    if api is None or api.installed is None:
        return upgrade
    release = BY_NUMBER.get(api.installed.release)
    capable = release is None or (release.ironic_api is not None and release.ironic_api >= needs)
    if not capable or not any(service.held_back(False) for service in api.services):
        return upgrade
    how = (
        f"delete {api.foreign.where} and run unpin-rpc"
        if api.foreign
        else "finish its upgrade and run unpin-rpc"
    )
    return f"Ironic's own pin is the cause, as {name_of(api.installed.release)} unpinned offers enough: {how}"
