options:
  pin-location:
    type: string
    default: auto
    description: |
      Where the pin goes: "nova.conf" (in the file itself), "drop-in" (beside it, in nova.conf.d and the
      daemons' environment), or "auto", which is "drop-in" for a file that Juju maintains and "nova.conf" for
      any other. "nova.conf" is refused for a file that Juju maintains, since its charm would erase the pin.
      Ironic's pin is always a drop-in.
  batch-size:
    type: string
    default: 10%
    description: |
      The most computes that are out of service at once in a restart or an upgrade, as a count ("30") or a share
      of all computes ("10%"). Hosts that are dead, stopped or disabled count too, but one host may always go.
      In a bundle or another YAML file, put a count in quotes: the option is a string, and Juju refuses a bare number.
  max-share:
    type: string
    default: 50%
    description: |
      The largest share of any compute application, or of any of Nova's availability zones and aggregates, that is
      out of service at once. Hosts are counted as for batch-size, and both limits apply.
  auto-unpin:
    type: boolean
    default: false
    description: Unpin, with its rolling restart, as soon as every unit runs the new release.
  enforce-order:
    type: boolean
    default: false
    description: |
      Stop apt before it unpacks a release of Nova that no pin can make safe: on a compute that would get ahead
      of its conductor, or in a jump that Nova does not support. This also stops any other charm's or person's
      dist-upgrade on that host. An update inside a release is never stopped, and if in doubt, apt proceeds.
  excluded-hosts:
    type: string
    default: ""
    description: |
      Host or unit names to ignore when deciding whether the pin can be lifted, separated by commas or spaces. Use it
      for hosts that are dead or stopped. An excluded host that is seen running an old release still blocks the unpin.
  health-timeout:
    type: int
    default: 300
    description: >-
      Seconds for a restarted unit to become healthy before the roll halts. From 10 to 86400. A compute
      that is still initialising its guests gets longer.
