"""How the units agree on a pin, and on who restarts when. Nothing here does I/O or reads the clock.

Who writes what
---------------
Each unit writes a report (`report.py`): what is installed on its machine, what runs, and with which cap.
The leader reads them all (`fleet.py`), and writes one order for each project (`order.py`, `leader.next_order`).
Every unit, including the leader, does what the order asks of its machine (`follower.py`).
An action only changes the order (`requests.py`). No unit acts on an order before Juju has committed it.

Phases
------
    steady    -> pinned      `pin-rpc`, or a unit's packages cross to a later release   `order.pin` is set
    pinned    -> ready       Everything that counts runs the new release                `FleetState.holds` is empty
    ready     -> unpinning   `unpin-rpc`, or the option `auto-unpin`                    `order.roll` is set
    unpinning -> steady      The last wave is healthy                                   Pin and roll are None

A roll restarts or upgrades hosts a few at a time, by giving each a turn. In a restart (`order.roll`), which lifts or
applies the pin, the unit does the work. In an upgrade (`order.upgrade`), the command `nova-rpc-pin upgrade` does the
work, since only a Juju client can run the principal's actions.
Both follow the same rules, which are in `rollout/`:

    states.py     The state of one host, and the table of transitions.
    schedule.py   Which hosts may begin next, within the budgets.
    stages.py     The roll as a whole, which is checking, rolling, paused or halted.
    outcomes.py   How a turn ends.
    messages.py   What the command tells the leader, and the turns that it gets in answer.

`Goal.RAISE` restarts nothing: between two upgrades it makes the same check as an unpin, and then moves the pin up.

The pin is lifted in three steps. `stages._check_that_all_are_upgraded` marks the roll `cleared`. Each unit then asks
`follower.may_lift`, and `_lift_pin_if_allowed` in `machine/installation.py` takes the pin off its disk.
Last, `stages._end_unpin` removes the pin from the order.

Promises, and the code that keeps each
--------------------------------------
1. No upgraded service starts without the cap while an older one counts.      `follower.required_pin`
2. The pin lifts only when everything that counts runs the new release.       `FleetState.holds`, `stages._check`
3. Nothing restarts unless the operator asked, and then only in its turn.     `follower.grant_for`
   Nor does a principal's refresh restart anything during an upgrade.         `machine/restart/hold.py`
4. Controllers go one at a time, then one compute, then one zone at a time.   `rollout/schedule.py`
   No more hosts are out of service than the budgets allow.                   `rollout/schedule.py`
   An unhealthy unit halts the roll.                                          `stages.advance`
   No compute is stopped under an operation.                                  `machine/restart/drain.py`
5. We start only what we stopped, and enable only what we disabled.           `machine/restart/pause.py`, `drain.py`
6. A crash, reboot, change of leader or refresh ends in the same state.       `follower.restarts_owed`,
                                                                              `machine/restart/turns.py`
7. Removal leaves nothing but a cap that a mixed cloud still needs.           `machine/removal.py`
8. An active status hides no danger, and names any action that is owed.       `checks/troubles.py`, `views/status.py`
9. Once the faults end, doing what status or the command says reaches steady. `checks/halts.py`,
                                                                              `cli/upgrade/telling/advice.py`
10. When the command succeeds, the schemas are current, and every host        `plan/sections/controllers.py`,
    serves on the new release or is named.                                    `cli/upgrade/driver.py`
11. A compute's guests are locked for its turn, and any harm to one is named. `machine/restart/fence.py`

docs/reference/glossary.md defines this project's terms. A unit or row "counts" unless it is in `excluded-hosts`.
"""
