"""The limits of the kernel in board_runner.c, for `conformance golden export --impl`."""

LIMITS = {
    "tile": {"dtype": "int8", "rank": {"max": 4}, "elements": {"max": 4096}, "validates": False}
}
