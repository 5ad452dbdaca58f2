name: nova-example
summary: A small compute charm that pins its own nova.conf through the nova_rpc_pin library
description: |
  Each revision of this charm brings one OpenStack release, as each channel of the OpenStack charms does.
  It leaves everything but the host name and the pin to files in /etc/nova/nova.conf.d.
peers:
  peers:
    interface: nova_rpc_pin
requires:
  member:
    interface: nova_rpc_pin
    limit: 1
    optional: true
