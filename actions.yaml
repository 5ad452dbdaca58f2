pre-upgrade-check:
  description: Fail with every reason why an upgrade to the target is unsafe, and the cure. Run on the leader.
  params:
    target:
      type: [string, number]
      description: The release to upgrade to, such as caracal, 2024.1 or cloud:jammy-caracal.
    without:
      type: string
      description: Units that the upgrade will leave out, separated by commas. What is wrong with them does not count.
  required: [target]
  additionalProperties: false
pin-rpc:
  description: >-
    Pin every unit to the oldest release, and roll a restart over just the services that run above it. During an
    unpin it puts the pin back, and restarts the units that were already unpinned: to only stop, use stop-roll. When
    all units run the new release, it moves the pin up for the next upgrade. Run on the leader.
  params:
    project:
      type: string
      enum: [all, nova, ironic]
      default: all
      description: What to pin.
    restart-anyway:
      type: string
      description: >-
        Computes to restart in this roll though they stay busy, or Nova cannot say: host or unit names, separated by
        commas. The operation that is under way on such a host may fail.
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
      description: The most computes that restart at once in this roll, in place of the option.
    pause-after:
      type: string
      enum: [none, first, each, canary]
      description: >-
        Wait for another unpin-rpc after the first wave from now, after each, or after the next compute, which then
        goes alone. Default: "none".
    max-failures:
      type: integer
      minimum: 0
      description: 'How many computes may fail before the roll halts. It halts for them at its end. Default: 0.'
    restart:
      type: string
      enum: [rolling, manual]
      description: With "manual", only the files change, and each unit's next pause and resume applies that.
    project:
      type: string
      enum: [all, nova, ironic]
      default: all
      description: What to unpin. "all" leaves a project pinned whose upgrade has not begun while the other's has.
    restart-anyway:
      type: string
      description: >-
        Computes to restart in this roll though they stay busy, or Nova cannot say: host or unit names, separated by
        commas. The operation that is under way on such a host may fail.
  additionalProperties: false
stop-roll:
  description: >-
    Stop a roll or an upgrade, and undo nothing. Units that are down come back, and no others start. unpin-rpc,
    pin-rpc or `nova-rpc-pin upgrade` goes on from there. Run on the leader.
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
      description: With false, it only checks that the archive has the release.
  required: [release, origin]
  additionalProperties: false
hold-restarts:
  description: >-
    Keep the principal from restarting Nova, as it does on all its units at once after a refresh or a change of an
    option. The host's next turn makes the restart. A compute holds until its pin is lifted, and can still be stopped
    and started. A controller also ignores a reload of its API and refuses a stop, for at most an hour.
  params:
    end:
      type: boolean
      default: false
      description: Lift the hold now. That restarts nothing.
  additionalProperties: false
drain-host:
  description: >-
    Take a unit out of service, until enable-host. A compute is disabled in Nova, and the action fails, naming the
    operation, unless it falls idle in time. It then stays disabled: run this again to go on waiting. The only
    controller of a cloud closes its API, and waits up to ten minutes for the operations that are under way.
  params:
    wait:
      type: integer
      minimum: 0
      maximum: 3000
      default: 900
      description: >-
        Seconds to wait for a compute to fall idle. With 0 and no `stop`, it only tells what the compute is busy
        with, and changes nothing.
    stop:
      type: string
      enum: [if-idle, anyway]
      description: >-
        Also lock a compute's guests, and stop the services, as `pause` does, straight after the last look. "anyway"
        stops a compute that is still busy, whose operation may then fail.
    api:
      type: string
      description: >-
        For an API behind haproxy: the principal's unit to take out. Run the action beside every unit of that
        application, since each has a haproxy of its own. At first this unit's own principal.
  additionalProperties: false
sync-schemas:
  description: >-
    Bring the database schemas up to this unit's release. Beside a controller those are the API's and every cell's.
    Beside a cell's conductor or Ironic's it is that one's own.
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
enable-host:
  description: Undo drain-host on this unit. A compute that someone else had disabled stays so.
  params:
    api:
      type: string
      description: For an API behind haproxy, the one unit to put back, as for drain-host. At first all.
  additionalProperties: false
discover-hosts:
  description: Map the computes that no cell has mapped, and list them. Run on the leader.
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
        "history" gives all of that, and nothing else. "host" gives only this machine's own state, as JSON.
    page:
      type: integer
      minimum: 1
      description: JSON lists 200 units at a time, and says how many `pages` there are. At first 1.
  additionalProperties: false
upgrade-lease:
  description: For `nova-rpc-pin upgrade` alone, which gets its turns and keeps a second run out with it. Run on the leader.
  params:
    holder:
      type: string
      description: The run that asks.
    replaces:
      type: string
      description: The last renewal of a run that has died.
    message:
      type: string
      description: What has happened to the run's hosts, and whether it wants further turns.
    switched-on:
      type: string
      description: The applications whose action-managed-upgrade is to be switched off again, separated by commas.
    end:
      type: boolean
      default: false
      description: Give it back.
  required: [holder]
  additionalProperties: false
