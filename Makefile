PYTHON ?= python3
VENV ?= .venv
CLOUD ?= lab
# Of the releases that the stock charms have, only these two break each other.
FROM ?= $(if $(STOCK_CHARMS),victoria,epoxy)
TO ?= $(if $(STOCK_CHARMS),wallaby,gazpacho)
SEED ?= 0
STORY ?= careless
RUNS ?= 100

# CI runs the stories nearest the main job. Every story of the lab is in one of these lists.
CI_STORIES := driver refresh fence
OTHER_STORIES := contract_of_juju contract_of_the_charms old_juju no_juju \
	busy mishaps empty_hosts a_full_host things_go_wrong enforce_order dead_controller record explain printed_plan \
	rescue distribution released cells ironic juju_2_9 hub a_wave metrics_socket example_principal release_table

export PYTHONPATH := lib:src:tools
unexport PYTHONDONTWRITEBYTECODE
JUDGES := $(if $(JUJU),--juju='$(JUJU)') $(if $(STOCK_CHARMS),--stock-charms='$(STOCK_CHARMS)')
READY := $(VENV)/ready
MONITORS := build/monitors
RUN := $(VENV)/bin/python
INSTALL := $(RUN) -m pip install --quiet --no-compile --requirement

.PHONY: test lint test-python test-monitoring test-lab test-lab-ci test-lab-rest test-juju demo rehearse simulate bench

test: lint test-python

lint: $(READY)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/pyright --pythonpath $(RUN)

test-python: $(READY)
	$(RUN) -m pytest --quiet --numprocesses=auto --maxprocesses=4 --dist=loadfile

test-monitoring: $(READY) $(MONITORS)/ready
	$(RUN) -m pytest --quiet tests/monitoring/real

test-lab: $(READY)
	$(RUN) -m pytest tests/integration --on=lab $(JUDGES) --verbose -rs --durations=15 $(if $(K),-k '$(K)')

test-lab-ci:
	.ci/stories $(CI_STORIES)

test-lab-rest:
	.ci/stories $(OTHER_STORIES)

test-juju: $(READY)
	@$(INSTALL) requirements-juju.txt
	$(RUN) -m pytest tests/integration --on=juju --asyncio-mode=auto --verbose -rs $(if $(K),-k '$(K)') \
		$(JUDGES) --model=openstack

demo: $(READY)
	@$(RUN) -m demo --cloud '$(CLOUD)' --from '$(FROM)' --to '$(TO)' $(JUDGES)

rehearse: $(READY)
	@$(RUN) -m demo.rehearsal

simulate: $(READY)
	@$(RUN) -m simulation --story '$(STORY)' --seed '$(SEED)' --runs '$(RUNS)'

bench: $(READY)
	@$(INSTALL) requirements-bench.txt
	@$(RUN) -m bench $(if $(ONLY),--only '$(ONLY)') $(JUDGES)

# Unpacked and not installed, so this needs no root and starts no server. Later releases package promtool apart.
$(MONITORS)/ready:
	@echo "Unpacking Prometheus and NRPE from apt's packages in $(MONITORS)"
	@rm -rf $(MONITORS) && mkdir -p $(MONITORS)
	@cd $(MONITORS) && apt-get download --quiet=2 prometheus $$(apt-cache pkgnames promtool) \
		nagios-nrpe-server nagios-nrpe-plugin libwrap0
	@cd $(MONITORS) && for package in *.deb; do dpkg --extract "$$package" . || exit; done && rm *.deb
	@touch $@

$(READY): requirements-dev.txt
	@echo "Installing the development tools in $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(INSTALL) requirements-dev.txt
	@touch $@
