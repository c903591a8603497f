"""How the processes that are ours use memory: the commands, the server and its children."""

import gc


def settle_memory() -> None:
    gc.freeze()  # or every full collection walks all of start-up's objects
    gc.set_threshold(20_000)  # a batch makes thousands of dicts, and no cycles
    # Once it has freed a block this large, glibc stops handing pages back between jobs.
    bytes(30 * 2**20)
