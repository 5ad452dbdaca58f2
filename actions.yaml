pre-upgrade-check:
  description: Check that an upgrade to the target is safe. If not, fail with each reason and its fix. Run on the leader.
  params:
    target:
      type: [string, number]
      description: The release to upgrade to, such as caracal, 2024.1 or cloud:jammy-caracal.
    without:
      type: string
      description: Units that the upgrade will leave out, separated by commas. Their faults do not fail the check.
  required: [target]
  additionalProperties: false
pin-rpc:
  description: >-
    Pin every unit to the oldest release, and do a rolling restart of just the services that run above its cap.
    During an unpin, this puts the pin back and restarts the units that were already unpinned. To only stop an unpin,
    use stop-roll. When all units run the new release, this moves the pin up for the next upgrade. Run on the leader.
  params:
    project:
      type: string
      enum: [all, nova, ironic]
      default: all
      description: What to pin.
    restart-anyway:
      type: string
      description: >-
        Computes to restart even if they stay busy, or Nova cannot say whether they are: host or unit names, separated
        by commas. An operation that is under way on such a host may fail.
  additionalProperties: false
unpin-rpc:
  description: >-
    Start or continue the rolling restart that lifts the pin. Refused unless every unit runs one release.
    Run on the leader.
  params:
    dry-run:
      type: boolean
      default: false
      description: List the waves, and change nothing.
    batch-size:
      type: [string, integer]
      description: The most computes that restart at once in this rolling restart. Overrides the batch-size option.
    pause-after:
      type: string
      enum: [none, first, each, canary]
      description: >-
        Pause after the next wave ("first"), after every wave ("each"), or after restarting one compute on its own
        ("canary"). Run unpin-rpc again to continue. Default: "none".
    max-failures:
      type: integer
      minimum: 0
      description: >-
        How many computes may fail before the rolling restart halts. If any have failed, it still halts once the
        others are done. Default: 0.
    restart:
      type: string
      enum: [rolling, manual]
      description: With "manual", only the files change. Run pause, then resume, on each unit to apply the change.
    project:
      type: string
      enum: [all, nova, ironic]
      default: all
      description: What to unpin. If only one project's upgrade has begun, "all" leaves the other project pinned.
    restart-anyway:
      type: string
      description: >-
        Computes to restart even if they stay busy, or Nova cannot say whether they are: host or unit names, separated
        by commas. An operation that is under way on such a host may fail.
  additionalProperties: false
stop-roll:
  description: >-
    Stop a rolling restart or an upgrade, without undoing anything. Units that are already down finish and come back,
    and no others start. To continue, run unpin-rpc, pin-rpc or `nova-rpc-pin upgrade`. Run on the leader.
  additionalProperties: false
pause:
  description: Stop and mask this unit's Nova or Ironic daemons. apache2 keeps running.
  additionalProperties: false
resume:
  description: Unmask, start and check what `pause` stopped, and reload apache2 gracefully.
  additionalProperties: false
fetch-packages:
  description: >-
    Download the packages of an upgrade while this unit still serves, and install none of them. Fails if the archive
    lacks the release, apt cannot resolve the upgrade, or the disk has no room for it.
  params:
    release:
      type: [string, number]
      description: Such as caracal or 2024.1.
    origin:
      type: string
      description: The openstack-origin that the principal will upgrade from, such as cloud:jammy-caracal, distro or a `deb` line.
    download:
      type: boolean
      default: true
      description: If false, only check that the archive has the release.
  required: [release, origin]
  additionalProperties: false
hold-restarts:
  description: >-
    Keep the principal from restarting Nova, as it does on all its units at once after a refresh or a change of an
    option. The restart happens instead when the host is next upgraded or restarted in its turn. On a compute the hold
    lasts until the pin is lifted, and nova-compute can still be stopped and started. On a controller it lasts at most
    an hour, during which reloads of the API are ignored and stops are refused.
  params:
    end:
      type: boolean
      default: false
      description: Lift the hold now. That restarts nothing.
  additionalProperties: false
drain-host:
  description: >-
    Take a unit out of service, until enable-host. A compute is disabled in Nova. If it does not become idle in time,
    the action fails and names the operation. The compute stays disabled, so run this again to keep waiting. A cloud's
    only controller closes its API, and waits up to ten minutes for the operations that are under way.
  params:
    wait:
      type: integer
      minimum: 0
      maximum: 3000
      default: 900
      description: >-
        Seconds to wait for a compute to become idle. With 0 and no `stop`, it only reports what the compute is busy
        with, and changes nothing. A controller is taken out of service even with 0.
    stop:
      type: string
      enum: [if-idle, anyway]
      description: >-
        Also lock a compute's guests, and stop the services, as `pause` does, straight after the last check for
        operations. "anyway" stops a compute that is still busy, whose operation may then fail.
    api:
      type: string
      description: >-
        For an API behind haproxy: the principal's unit to take out. Run the action on the machine of every unit of
        that application, since each has its own haproxy. Default: this unit's principal.
  additionalProperties: false
sync-schemas:
  description: >-
    Bring the database schemas up to this unit's release. On a controller, this syncs the API database and every cell
    database. On a cell conductor or an Ironic conductor, it syncs only that conductor's database.
  additionalProperties: false
reboot-host:
  description: >-
    Reboot a compute that drain-host has stopped, unless it has a guest. It reboots only once until enable-host, so
    run it again to see whether it is back.
  additionalProperties: false
check-host:
  description: >-
    Fail unless this unit runs the release, under the cap that it needs, and is healthy, with the network agent
    and OSDs that ran before drain-host. Then unlock the guests that drain-host has locked, and fail once if any of
    them was damaged meanwhile.
  params:
    release:
      type: [string, number]
      description: Such as caracal or 2024.1.
  required: [release]
  additionalProperties: false
check-neighbours:
  description: >-
    For a compute that someone has paused, and that stays paused through its upgrade, so that drain-host and
    check-host do not run. Fail unless the OSDs and network agents that ran before the upgrade run again.
  params:
    before:
      type: boolean
      default: false
      description: Only record which of those services run now. Do this before openstack-upgrade.
  additionalProperties: false
enable-host:
  description: Undo drain-host on this unit. A compute that someone else had disabled stays disabled.
  params:
    api:
      type: string
      description: 'For an API behind haproxy, the one unit to put back, as for drain-host. Default: all units.'
  additionalProperties: false
discover-hosts:
  description: Map the computes that are not yet mapped to a cell, and list them. Run on the leader.
  additionalProperties: false
migrate-data:
  description: >-
    Run the online data migrations of Nova, in every cell, and of Ironic, once the pin is lifted or has been moved up.
    Run on the leader.
  additionalProperties: false
rpc-status:
  description: Show each unit's role, cell, zone, installed and running release, cap on disk and cap in force, and the history of the last upgrades.
  params:
    format:
      type: string
      enum: [table, json, history, host]
      default: table
      description: |
        The table folds units that are alike into one row when there are many, and shortens a long history.
        "history" gives only the history, in full. "host" gives only this machine's own state, as JSON.
    page:
      type: integer
      minimum: 1
      description: 'The page of JSON to show. Each page lists 200 units, and `pages` says how many there are. Default: 1.'
  additionalProperties: false
upgrade-lease:
  description: >-
    Internal. `nova-rpc-pin upgrade` uses this to ask which hosts to upgrade next, and to lock out a second run.
    Run on the leader.
  params:
    holder:
      type: string
      description: The name of the run that asks for the lease.
    replaces:
      type: string
      description: To take the lease over from a run that has died, the last renewal of that run.
    message:
      type: string
      description: What has happened to the run's hosts, and whether it is ready for more.
    switched-on:
      type: string
      description: The applications whose action-managed-upgrade is to be switched off again, separated by commas.
    end:
      type: boolean
      default: false
      description: Release the lease.
  required: [holder]
  additionalProperties: false
