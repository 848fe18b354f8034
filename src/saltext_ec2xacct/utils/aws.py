"""What ``__utils__["aws.*"]`` loads in place of a second, unpatched copy of Salt's file."""

from salt.utils.aws import *  # noqa: F403
