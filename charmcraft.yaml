# Build keys only: Juju's metadata is in metadata.yaml, actions.yaml and config.yaml.
type: charm

# charmcraft lists one base and one architecture in each charm, and Juju refuses the architecture "all". So there
# are sixteen, which differ only in their manifest. Pick one: `charmcraft pack --platform ubuntu@24.04:amd64`.
platforms:
  ubuntu@20.04:amd64:
    build-on: [ubuntu@20.04:amd64, ubuntu@20.04:arm64]
    build-for: [ubuntu@20.04:amd64]
  ubuntu@20.04:arm64:
    build-on: [ubuntu@20.04:amd64, ubuntu@20.04:arm64]
    build-for: [ubuntu@20.04:arm64]
  ubuntu@20.04:ppc64el:
    build-on: [ubuntu@20.04:amd64, ubuntu@20.04:arm64]
    build-for: [ubuntu@20.04:ppc64el]
  ubuntu@20.04:s390x:
    build-on: [ubuntu@20.04:amd64, ubuntu@20.04:arm64]
    build-for: [ubuntu@20.04:s390x]
  ubuntu@22.04:amd64:
    build-on: [ubuntu@22.04:amd64, ubuntu@22.04:arm64]
    build-for: [ubuntu@22.04:amd64]
  ubuntu@22.04:arm64:
    build-on: [ubuntu@22.04:amd64, ubuntu@22.04:arm64]
    build-for: [ubuntu@22.04:arm64]
  ubuntu@22.04:ppc64el:
    build-on: [ubuntu@22.04:amd64, ubuntu@22.04:arm64]
    build-for: [ubuntu@22.04:ppc64el]
  ubuntu@22.04:s390x:
    build-on: [ubuntu@22.04:amd64, ubuntu@22.04:arm64]
    build-for: [ubuntu@22.04:s390x]
  ubuntu@24.04:amd64:
    build-on: [ubuntu@24.04:amd64, ubuntu@24.04:arm64]
    build-for: [ubuntu@24.04:amd64]
  ubuntu@24.04:arm64:
    build-on: [ubuntu@24.04:amd64, ubuntu@24.04:arm64]
    build-for: [ubuntu@24.04:arm64]
  ubuntu@24.04:ppc64el:
    build-on: [ubuntu@24.04:amd64, ubuntu@24.04:arm64]
    build-for: [ubuntu@24.04:ppc64el]
  ubuntu@24.04:s390x:
    build-on: [ubuntu@24.04:amd64, ubuntu@24.04:arm64]
    build-for: [ubuntu@24.04:s390x]
  ubuntu@26.04:amd64:
    build-on: [ubuntu@26.04:amd64, ubuntu@26.04:arm64]
    build-for: [ubuntu@26.04:amd64]
  ubuntu@26.04:arm64:
    build-on: [ubuntu@26.04:amd64, ubuntu@26.04:arm64]
    build-for: [ubuntu@26.04:arm64]
  ubuntu@26.04:ppc64el:
    build-on: [ubuntu@26.04:amd64, ubuntu@26.04:arm64]
    build-for: [ubuntu@26.04:ppc64el]
  ubuntu@26.04:s390x:
    build-on: [ubuntu@26.04:amd64, ubuntu@26.04:arm64]
    build-for: [ubuntu@26.04:s390x]

parts:
  code:
    plugin: nil
    source: .
    override-build: |
      cp -RL dispatch src lib templates LICENSE "$CRAFT_PART_INSTALL"
      # No hook uses the command `explain`.
      rm -r "$CRAFT_PART_INSTALL/lib/nova_rpc_pin/explain" "$CRAFT_PART_INSTALL/lib/nova_rpc_pin/cli/explain"
      find "$CRAFT_PART_INSTALL" -name __pycache__ -prune -exec rm -r {} +

  # Ubuntu may be upgraded under a deployed charm, so venv/ names no Python version and holds no compiled
  # code. MarkupSafe and PyYAML fall back on their Python implementations.
  dependencies:
    plugin: nil
    source: .
    build-packages: [python3-pip]
    override-build: |
      venv="$CRAFT_PART_INSTALL/venv"
      # pip resolves for another Python only from wheels, and charmhelpers publishes none.
      python3 -m pip wheel --no-deps --wheel-dir wheels --constraint requirements.txt charmhelpers
      python3 -m pip install --no-compile --python-version=3.8 --only-binary=:all: --find-links wheels \
        --target "$venv" --requirement requirements.txt
      rm -rf "$venv/bin"
      find "$venv" \( -name '*.so' -o -name '*.exe' \) -delete
