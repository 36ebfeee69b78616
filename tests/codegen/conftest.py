from kernel_targets import *  # noqa: F403
