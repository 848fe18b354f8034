"""Salt's ``cloud`` states. Those of an ``ec2`` provider are checked under ``test=True`` too.

Each has the arguments of Salt's own, which runs for any other driver. A host's name is the state's
``name``. So is a volume's, which is its ``Name`` tag or its id; a name that two volumes share is
an error.

cloud.present
-------------

Create a host unless it exists. It fails if another provider has the name, and says which.

.. code-block:: yaml

    web1:
      cloud.present:
        - cloud_provider: prod
        - image: ami-0123456789abcdef0
        - size: t3.micro
        - availability_zone: eu-west-1a

cloud_provider
    Required. The provider's alias. Any other argument is a setting, as in a profile.

Its ``changes`` are the new node, by name. Needs what the driver's ``create`` does.

cloud.profile
-------------

Do the same from a profile.

.. code-block:: yaml

    web2:
      cloud.profile:
        - profile: prod-web

profile
    Required. The profile. Any other argument overrides its setting.

Its ``changes`` are the new node, by name. Needs what the driver's ``create`` does.

cloud.absent
------------

Destroy a host if it exists.

.. code-block:: yaml

    web3:
      cloud.absent

Its ``changes`` are the result of the driver's ``destroy``. Needs what that does.

cloud.volume_present
--------------------

Create a volume unless it exists. One that exists is not changed.

.. code-block:: yaml

    data:
      cloud.volume_present:
        - provider: prod
        - zone: eu-west-1a
        - size: 20

provider
    Required. The provider's alias. The other arguments are those of ``create_volume``.

Needs ``ec2:DescribeVolumes``, ``ec2:CreateVolume`` and ``ec2:CreateTags``.

cloud.volume_attached
---------------------

Attach a volume. It fails if another instance holds the volume.

.. code-block:: yaml

    attach-data:
      cloud.volume_attached:
        - name: data
        - provider: prod
        - server_name: web1
        - device: /dev/sdf

provider, server_name, device
    Required. The provider's alias, the instance's name and the device.

Needs ``ec2:DescribeInstances``, ``ec2:DescribeVolumes`` and ``ec2:AttachVolume``.

cloud.volume_detached
---------------------

Detach a volume.

.. code-block:: yaml

    detach-data:
      cloud.volume_detached:
        - name: data
        - provider: prod

provider
    Required. The provider's alias.

server_name
    Detach it only from this instance.

Needs ``ec2:DescribeVolumes`` and ``ec2:DetachVolume``, and with ``server_name``
``ec2:DescribeInstances``.

cloud.volume_absent
-------------------

Delete a volume if it exists.

.. code-block:: yaml

    old-data:
      cloud.volume_absent:
        - provider: prod

provider
    Required. The provider's alias.

Needs ``ec2:DescribeVolumes`` and ``ec2:DeleteVolume``.
"""

import importlib

import salt.states.cloud

from saltext_ec2xacct.saltcore import stand_ins


def _run(state: str, /, *args: object, **kwargs: object) -> object:
    # Every state run loads this module, so the rest is imported only when it is needed.
    states = importlib.import_module("saltext_ec2xacct.saltcore.states")
    return states.run(globals(), state, *args, **kwargs)


def __virtual__() -> object:
    return stand_ins.borrowed(salt.states.cloud, globals())["__virtual__"]()


globals().update(stand_ins.exported(salt.states.cloud, globals(), _run))
