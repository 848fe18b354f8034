"""A salt-cloud EC2 driver for many AWS accounts.

Every Salt process imports this package, and runs the stock driver if the import raises.
It must therefore stay light and never raise.
"""

import logging

__version__ = "2.0.0"

try:
    from saltext_ec2xacct import override
    from saltext_ec2xacct.override import imports
    from saltext_ec2xacct.saltcore import startup

    imports.after("salt.cloud", startup.watch)
    imports.after("salt.cloud.cli", startup.watch_command)
    override.install()
except Exception as error:
    logging.getLogger(__name__).warning(
        "saltext-ec2xacct cannot override salt.utils.aws (%r). The ec2 driver is unaffected.", error
    )
