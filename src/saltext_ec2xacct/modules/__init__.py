"""The execution module that stands in for Salt's own ``cloud`` module."""
