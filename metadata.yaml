name: nova-rpc-pin
display-name: Nova RPC pin
summary: Keeps a mixed Nova cloud working during a rolling OpenStack upgrade
description: |
  New Nova services send RPC messages that old ones cannot read. This charm tracks the release that every
  unit runs, caps RPC on every upgraded service until all have been upgraded, and then lifts the cap with a
  rolling restart. It relates to the unmodified OpenStack charms, and knows the rules for cells and Ironic.
tags: [openstack]
subordinate: true
requires:
  juju-info:
    interface: juju-info
    scope: container
  member:
    interface: nova_rpc_pin
    limit: 1
    optional: true
provides:
  coordinator:
    interface: nova_rpc_pin
    optional: true
  cos-agent:
    interface: cos_agent
    optional: true
  nrpe-external-master:
    interface: nrpe-external-master
    scope: container
    optional: true
peers:
  peers:
    interface: nova_rpc_pin
