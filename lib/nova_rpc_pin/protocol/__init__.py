"""How the units agree on a pin, and on who restarts when. Nothing here has I/O or a clock of its own.

Who writes what
---------------
Each unit writes a report (`report.py`): what is installed on its machine, what runs, and with which cap.
The leader reads them all (`fleet.py`), and writes one order for each project (`order.py`, `leader.next_order`).
Every unit, the leader too, does what the order asks of its machine (`follower.py`).
An action only changes the order (`requests.py`). No unit acts on an order before Juju has committed it.

Phases
------
    steady    -> pinned      `pin-rpc`, or a unit's packages cross to a later release   `order.pin` is set
    pinned    -> ready       Everything that counts runs the new release                `FleetState.holds` is empty
    ready     -> unpinning   `unpin-rpc`, or the option `auto-unpin`                    `order.roll` is set
    unpinning -> steady      The last wave is healthy                                   Both are None again

A roll restarts units in waves, to lift the pin or to apply it. It is checking, rolling, paused or halted, and the top
of `roll.py` has every move between those. `waves.ahead` chooses the waves, by the rule at the top of its file, and
`roll._grant_or_end` grants each. A third kind of roll, `Goal.RAISE`, restarts nothing: between two hops it makes the
same check as an unpin, and then moves the pin up.

The pin is lifted in three steps. `roll._check_that_all_are_upgraded` marks the roll `cleared`. Each unit then asks
`follower.may_lift`, and `_lift_pin_if_allowed` in `machine/installation.py` takes the pin off its disk.
Last, `roll._finish` takes it off the order.

Promises, and what keeps each
-----------------------------
1. No upgraded service starts without the cap while an older one counts.      `follower.required_pin`
2. The pin lifts only when everything that counts runs the new release.       `FleetState.holds`, `roll._check`
3. Nothing restarts unless the operator asked.                                `follower.grant_for`
4. Controllers go one at a time, then one compute, then waves inside a zone.  `waves.ahead`
   The first unhealthy unit halts the roll.                                   `roll.advance`
   No compute restarts under an operation.                                    `machine/restart/drain.py`
5. We start only what we stopped, and enable only what we disabled.           `machine/restart/pause.py`, `drain.py`
6. A crash, reboot, change of leader or refresh ends in the same state.       `follower.restarts_owed`,
                                                                              `machine/restart/turns.py`
7. Removal leaves nothing but a cap that a mixed cloud still needs.           `machine/removal.py`
8. An active status hides no danger, and names any action that is owed.       `checks/troubles.py`, `views/status.py`
9. Once the faults end, doing what status says reaches steady.                `checks/halts.py`

docs/reference/glossary.md explains the few words that are ours.
"""
