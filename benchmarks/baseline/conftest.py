from runtimes import OPS


def pytest_addoption(parser):
    parser.addoption("--runtime", choices=list(OPS), required=True)
    parser.addoption("--examples", type=int, default=100)
    parser.addoption("--counts", required=True, help="directory for each op's distinct examples")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("op", OPS[metafunc.config.getoption("--runtime")])
