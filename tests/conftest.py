def pytest_addoption(parser):
    parser.addoption(
        "--on",
        choices=("simulated", "lab", "juju"),
        default="simulated",
        help="where the integration tests run: in process, on the lab's real Nova, or on a real Juju controller",
    )
    parser.addoption("--juju", help="for the lab, a directory with juju, jujud and jujuc")
    parser.addoption("--stock-charms", help="for the lab, a directory with the packed stock charms")


def pytest_collection_modifyitems(config, items):
    kind = config.getoption("--on")
    elsewhere = [item for item in items if kind not in getattr(item.module, "ON", [kind])]
    config.hook.pytest_deselected(items=elsewhere)
    items[:] = [item for item in items if item not in elsewhere]
