"""One file per node. Each converts messages, calls one stage and publishes."""
