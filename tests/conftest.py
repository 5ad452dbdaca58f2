def pytest_addoption(parser):
    parser.addoption(
        "--on",
        choices=("simulated", "lab", "juju"),
        default="simulated",
        help="where the integration tests run: in process, on the lab's real Nova, or on a real Juju controller",
    )
