pytest_plugins = ["reliability_suite.plugin"]
