"""One file per node. Each converts messages, calls one stage and publishes."""

import signal

# Until `run_node` takes over, Ctrl-C would print a traceback out of the slow imports.
signal.signal(signal.SIGINT, signal.SIG_DFL)
