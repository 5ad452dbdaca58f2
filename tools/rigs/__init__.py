"""What the tests run on: a stand-in for Juju, a simulated cloud and a lab of real Nova."""
