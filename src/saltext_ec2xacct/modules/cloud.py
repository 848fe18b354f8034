"""Salt's ``cloud`` execution module, with ``test=True`` and a job that fails when a host does.

Each function is Salt's own, with the same arguments and result, and works with any driver. Each
needs what the driver's function that it runs does.

.. code-block:: bash

    salt-call cloud.profile prod-web web1,web2 test=True
    salt-call cloud.action stop instance=web1

- ``cloud.query``, ``cloud.full_query``, ``cloud.select_query``, ``cloud.list_sizes``,
  ``cloud.list_images`` and ``cloud.list_locations`` are as in the ``cloud`` runner.
- ``cloud.has_instance NAME`` and ``cloud.get_instance NAME`` say whether a listing has the name,
  and give its entry. Both take ``provider``.
- ``cloud.profile PROFILE NAMES``, ``cloud.create PROVIDER NAMES``, ``cloud.map_run PATH`` and
  ``cloud.destroy NAMES`` are as in the runner too.
- ``cloud.action FUNCTION`` is ``-f`` with ``provider``, and ``-a`` with ``instance`` or ``names``.
- ``cloud.volume_list``, ``cloud.volume_create``, ``cloud.volume_delete``, ``cloud.volume_attach``
  and ``cloud.volume_detach`` run the driver's functions of those names.
- The ``network_*`` and ``virtual_interface_*`` functions have no EC2 counterpart.
"""

import functools

import salt.modules.cloud

from saltext_ec2xacct.saltcore import stand_ins

__func_alias__ = salt.modules.cloud.__func_alias__
__virtual__ = salt.modules.cloud.__virtual__

_run = functools.partial(stand_ins.run_module_function, salt.modules.cloud, globals())
globals().update(stand_ins.exported(salt.modules.cloud, globals(), _run, with_test=True))
