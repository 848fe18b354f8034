"""
The ``ec2`` driver of salt-cloud.

An action, shown with ``-a``, takes a name or an instance id and looks in every provider. It needs
``ec2:DescribeInstances``. It also runs as ``-f ACTION PROVIDER``, which looks in that provider
alone, though ``destroy`` and ``rename`` still ask the others about namesakes. Any other function
takes a provider, and runs only with ``-f``.

name
    The ``Name`` tag of exactly one live instance. ``*`` and ``?`` are not wildcards.

instance_id
    An instance in any state. With a name as well, it must be one that has the name.

location
    With ``-f``, the region to use. With ``-a``, it must be the instance's. Listings take ``-L``.

Lists are comma-separated, and mappings are YAML. A near miss of an argument's name is an error, as
are ``region`` and an empty ``location``. Any other unknown argument draws a warning. Any failure
raises ``SaltCloudSystemExit``.

Results have the names of EC2's Query API, such as ``instanceId``. Every leaf is text, or ``None``
if it is empty. A set is ``{item: {...}}`` with one member, and ``{item: [...]}`` with several.

node
    EC2's description of an instance, plus ``name``, ``id``, ``image``, ``size``, ``state``,
    ``private_ips`` and ``public_ips``. Each of the last two is one address as text, or ``[]``.

reply
    EC2's reply as one mapping, with ``requestId``. A nested set appears as ``item``.

pair
    A list of items, which may be empty, and then the endpoint's URL with ``?Action=``.
"""

import importlib.util
import logging

from saltext_ec2xacct.functions import catalogue
from saltext_ec2xacct.functions import images
from saltext_ec2xacct.functions import instances
from saltext_ec2xacct.functions import key_pairs
from saltext_ec2xacct.functions import listing
from saltext_ec2xacct.functions import named_volumes
from saltext_ec2xacct.functions import rename as rename_
from saltext_ec2xacct.functions import snapshots
from saltext_ec2xacct.functions import tags
from saltext_ec2xacct.functions import volumes
from saltext_ec2xacct.functions import whoami as whoami_
from saltext_ec2xacct.saltcore import entry
from saltext_ec2xacct.saltcore import hooks

log = logging.getLogger(__name__)

__virtualname__ = "ec2"

_Name = str | None
_Arguments = dict[str, object] | None
_Kind = str | None


def __virtual__() -> str | tuple[bool, str]:
    if importlib.util.find_spec("botocore") is None:
        reason = "The ec2 driver needs boto3. Install saltext-ec2xacct with its dependencies."
        log.error(reason)  # Core's own warning leaves the reason out.
        return False, reason
    return __virtualname__


def get_configured_provider() -> object:
    """
    Give Salt the active provider's settings, which are empty if none is active.
    """
    return entry.configured_provider(globals())


def optimize_providers(providers: dict[str, object]) -> object:
    """
    Give Salt the providers less any that is certain to repeat another's listing.
    """
    return entry.without_twins(globals(), providers)


def create(vm_: object = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Launch an instance and deploy its minion.

    Gives the node, with ``deployed`` and any ``Attached Volumes``. With ``deploy: False``, Salt
    puts ``Error: {No Deploy: ...}`` in place of ``deployed``. ``salt-run ec2xacct.policy`` prints
    what a profile needs.

    CLI Example:

    .. code-block:: bash

        salt-cloud -p web web1
        salt-cloud -m /etc/salt/shop.map
    """
    return entry.create(globals(), vm_, call)


def list_nodes(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List each instance's id, name, image, size, state and addresses.

    Needs ``ec2:DescribeInstances``.

    Every listing is by name, and includes terminated instances. An instance with no ``Name``
    tag goes by its id, as does each namesake but the oldest live one.

    CLI Example:

    .. code-block:: bash

        salt-cloud -Q
    """
    return entry.run(globals(), listing.nodes, None, kwargs, call, "list_nodes")


def list_nodes_full(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List everything that EC2 reports of each instance.

    Needs ``ec2:DescribeInstances``.

    Gives nodes by name.

    CLI Example:

    .. code-block:: bash

        salt-cloud -F
    """
    return entry.run(globals(), listing.nodes, None, kwargs, call, "list_nodes_full")


def list_nodes_select(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the fields of each instance that ``query.selection`` names.

    Needs ``ec2:DescribeInstances``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -S
    """
    return entry.run(globals(), listing.nodes, None, kwargs, call, "list_nodes_select")


def list_nodes_min(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List each instance's id and state.

    Needs ``ec2:DescribeInstances``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f list_nodes_min prod
    """
    return entry.run(globals(), listing.nodes, None, kwargs, call, "list_nodes_min")


def avail_locations(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the regions that the account may use.

    Needs ``ec2:DescribeRegions``.

    Gives ``name`` and ``endpoint``, by region.

    CLI Example:

    .. code-block:: bash

        salt-cloud --list-locations prod
    """
    return entry.run(globals(), catalogue.avail_locations, name, kwargs, call)


def avail_images(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the images of ``owner``: the argument, else the provider's or the main cloud file's
    setting, else ``amazon``.

    Needs ``ec2:DescribeImages``.

    CLI Example:

    .. code-block:: bash

        salt-cloud --list-images prod
        salt-cloud -f avail_images prod owner=self
    """
    return entry.run(globals(), catalogue.avail_images, name, kwargs, call)


def avail_sizes(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the instance types that the region offers, by family.

    Needs ``ec2:DescribeInstanceTypes``.

    Gives ``id``, ``cores``, ``disk`` and ``ram``, by family and type.

    CLI Example:

    .. code-block:: bash

        salt-cloud --list-sizes prod
    """
    return entry.run(globals(), catalogue.avail_sizes, name, kwargs, call)


def whoami(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show who a provider is. It assumes the roles, applies the account guard and makes no EC2 call.

    source
        Its ``kind``, ``arn`` and ``expiry``.

    hops
        For each role, the ``role_arn``, the session's ``arn``, and its ``expiry``.

    arn, account_id, region, expiry
        Who signs the provider's calls, and where. Times are UTC, and null if no end is known.

    driver
        The ``name`` and ``version`` of the ``ec2`` driver in use.

    warning
        Present if another extension also ships an ``ec2`` driver. If Salt has loaded that one,
        the result has only ``driver`` and ``warning``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f whoami prod
    """
    return entry.run(globals(), whoami_.whoami, name, kwargs, call)


def destroy(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Terminate an instance and remove its minion key.

    Gives ``instanceId``, ``previousState`` and ``currentState``, and where they apply ``newname``,
    ``spotInstance``, ``released_eips``, ``remaining_eips``, ``remaining_volumes`` and
    ``remaining_interfaces``. For a host that has ended already, it finishes the job from the launch
    record. Needs ``ec2:TerminateInstances``, ``ec2:DescribeInstanceAttribute`` and
    ``ec2:CreateTags``, and for a spot instance ``ec2:CancelSpotInstanceRequests``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -d web1
        salt-cloud -f destroy prod instance_id=i-0123456789abcdef0
    """
    return entry.run(globals(), instances.destroy, name, kwargs, call)


def show_instance(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show everything that EC2 reports of an instance.

    Gives the node.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a show_instance web1
        salt-cloud -f show_instance prod name=web1
    """
    return entry.run(globals(), instances.show_instance, name, kwargs, call)


def start(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Start a stopped instance, without waiting for it.

    Needs ``ec2:StartInstances``.

    Gives a list of one ``instanceId``, ``previousState`` and ``currentState``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a start web1
    """
    return entry.run(globals(), instances.start, name, kwargs, call)


def stop(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Stop an instance, without waiting for it.

    Needs ``ec2:StopInstances``.

    Gives a list of one ``instanceId``, ``previousState`` and ``currentState``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a stop web1
    """
    return entry.run(globals(), instances.stop, name, kwargs, call)


def reboot(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Reboot an instance.

    Needs ``ec2:RebootInstances``.

    Gives ``{Reboot: Complete}``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a reboot web1
    """
    return entry.run(globals(), instances.reboot, name, kwargs, call)


def rename(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Give an instance and its minion key the name ``newname``, which must be free.

    Needs ``ec2:CreateTags``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a rename web1 newname=web2
    """
    return entry.run(globals(), rename_.rename, name, kwargs, call)


def set_tags(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Set each ``KEY=VALUE`` as a tag of an instance, or of ``resource_id``, and list its tags.

    Needs ``ec2:CreateTags`` and ``ec2:DescribeTags``.

    Here ``location`` is a tag, so pick a region with ``-L``. So is ``name``, unless nothing
    else says what to tag. Through ``cloud.action``, which takes ``location`` for the region,
    pass a mapping as ``tags``. A ``Name`` that is taken is refused.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a set_tags web1 team=shop stage=live
        salt-cloud -f set_tags prod resource_id=vol-0123456789abcdef0 team=shop
    """
    return entry.run(globals(), tags.set_tags, name, kwargs, call)


def get_tags(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the tags of an instance, or of ``resource_id``.

    Needs ``ec2:DescribeTags``.

    Gives a list of ``resourceId``, ``resourceType``, ``key`` and ``value``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a get_tags web1
    """
    return entry.run(globals(), tags.get_tags, name, kwargs, call)


def del_tags(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Delete the comma-separated ``tags`` of an instance, or of ``resource_id``, and list the rest.

    Needs ``ec2:DeleteTags`` and ``ec2:DescribeTags``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a del_tags web1 tags=team,stage
    """
    return entry.run(globals(), tags.del_tags, name, kwargs, call)


def show_term_protect(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Say whether termination protection is on, as ``true`` or ``false``.

    Needs ``ec2:DescribeInstanceAttribute``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a show_term_protect web1
    """
    return entry.run(globals(), instances.show_term_protect, name, kwargs, call)


def enable_term_protect(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Turn termination protection on.

    Needs ``ec2:ModifyInstanceAttribute`` and ``ec2:DescribeInstanceAttribute``.

    Gives what ``show_term_protect`` does. It waits up to 30 s for the change to show.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a enable_term_protect web1
    """
    return entry.run(globals(), instances.enable_term_protect, name, kwargs, call)


def disable_term_protect(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Turn termination protection off.

    Needs ``ec2:ModifyInstanceAttribute`` and ``ec2:DescribeInstanceAttribute``.

    Gives what ``show_term_protect`` does. It waits up to 30 s for the change to show.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a disable_term_protect web1
    """
    return entry.run(globals(), instances.disable_term_protect, name, kwargs, call)


def show_detailed_monitoring(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Show the state of detailed monitoring.

    Gives ``{state: ...}``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a show_detailed_monitoring web1
    """
    return entry.run(globals(), instances.show_detailed_monitoring, name, kwargs, call)


def enable_detailed_monitoring(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Turn detailed monitoring on.

    Needs ``ec2:MonitorInstances``.

    Gives ``{state: ...}``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a enable_detailed_monitoring web1
    """
    return entry.run(globals(), instances.enable_detailed_monitoring, name, kwargs, call)


def disable_detailed_monitoring(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Turn detailed monitoring off.

    Needs ``ec2:UnmonitorInstances``.

    Gives ``{state: ...}``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a disable_detailed_monitoring web1
    """
    return entry.run(globals(), instances.disable_detailed_monitoring, name, kwargs, call)


def show_delvol_on_destroy(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Show which volumes are deleted with the instance.

    ``device`` or ``volume_id`` picks one.

    Gives a list of ``device_name``, ``volume_id`` and ``deleteOnTermination``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a show_delvol_on_destroy web1
    """
    return entry.run(globals(), instances.show_delvol_on_destroy, name, kwargs, call)


def delvol_on_destroy(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Have ``device``, ``volume_id``, or else every volume, deleted with the instance.

    Needs ``ec2:ModifyInstanceAttribute``.

    Gives what ``show_delvol_on_destroy`` does. An empty or unknown argument is an error, since
    it would mean every volume.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a delvol_on_destroy web1 device=/dev/sdf
    """
    return entry.run(globals(), instances.delvol_on_destroy, name, kwargs, call)


def keepvol_on_destroy(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Have ``device``, ``volume_id``, or else every volume, outlive the instance.

    Needs ``ec2:ModifyInstanceAttribute``.

    Gives what ``show_delvol_on_destroy`` does. An empty or unknown argument is an error, since
    it would mean every volume.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a keepvol_on_destroy web1 device=/dev/sdf
    """
    return entry.run(globals(), instances.keepvol_on_destroy, name, kwargs, call)


def get_console_output(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show the instance's console, as ``output_decoded``.

    Needs ``ec2:GetConsoleOutput``.

    Gives the reply, with bytes in ``output_decoded``. It is the latest output, on a type that
    has it.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a get_console_output web1
    """
    return entry.run(globals(), instances.get_console_output, name, kwargs, call)


def get_password_data(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show a Windows instance's encrypted password, and ``password`` too when given the private key as
    ``key`` or ``key_file``.

    Needs ``ec2:GetPasswordData``.

    Gives the reply. The key is the RSA key of the launch's key pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a get_password_data win1 key_file=/etc/salt/prod.pem
    """
    return entry.run(globals(), instances.get_password_data, name, kwargs, call)


def ssm_create_association(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Associate the Systems Manager document ``ssm_document`` with an instance.

    Needs ``ssm:CreateAssociation``.

    Gives ``[{AssociationDescription: ...}]``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a ssm_create_association web1 ssm_document=baseline
    """
    return entry.run(globals(), instances.ssm_create_association, name, kwargs, call)


def ssm_describe_association(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Show an instance's association with ``ssm_document``.

    Needs ``ssm:ListAssociations`` and ``ssm:DescribeAssociation``.

    Gives ``[{AssociationDescription: ...}]``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a ssm_describe_association web1 ssm_document=baseline
    """
    return entry.run(globals(), instances.ssm_describe_association, name, kwargs, call)


def create_attach_volumes(
    name: _Name = None, kwargs: _Arguments = None, call: _Kind = None
) -> object:
    """
    Create and attach ``volumes``, given as in a profile.

    Takes ``del_all_vols_on_destroy``, and ``zone`` if it is the instance's. Needs
    ``ec2:CreateVolume``, ``ec2:DescribeVolumes`` and ``ec2:AttachVolume``.

    Gives a sentence for each volume. A failure names those that were made and remain. The
    provider's ``wait_for_ip_*`` keys pace the waits.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a create_attach_volumes web1 volumes='[{device: /dev/sdf, size: 20}]'
    """
    return entry.run(globals(), volumes.create_attach_volumes, name, kwargs, call)


def attach_volume(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Attach ``volume_id`` to an instance as ``device``.

    Needs ``ec2:AttachVolume``.

    Gives an empty pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a attach_volume web1 volume_id=vol-0123456789abcdef0 device=/dev/sdf
    """
    return entry.run(globals(), volumes.attach_volume, name, kwargs, call)


def detach_volume(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Detach ``volume_id`` from this instance, and from no other.

    Needs ``ec2:DetachVolume``.

    Gives an empty pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a detach_volume web1 volume_id=vol-0123456789abcdef0
    """
    return entry.run(globals(), volumes.detach_volume, name, kwargs, call)


def delete_volume(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Delete ``volume_id``.

    Needs ``ec2:DeleteVolume``.

    Gives an empty pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f delete_volume prod volume_id=vol-0123456789abcdef0
    """
    return entry.run(globals(), volumes.delete_volume, name, kwargs, call)


def create_volume(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Create a volume in ``zone``.

    Takes ``size`` (10 GiB without a snapshot), ``snapshot``, ``type``, ``iops``, ``throughput``,
    ``encrypted``, ``kmskeyid`` and ``tags``. Needs ``ec2:CreateVolume``.

    Gives the reply, with any ``tags``, which need ``ec2:CreateTags``. The provider's
    ``default_tags`` are added.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f create_volume prod zone=eu-west-1a size=20 type=gp3 tags='{team: shop}'
    """
    return entry.run(globals(), volumes.create_volume, name, kwargs, call)


def describe_volumes(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List every volume, or the comma-separated ``volume_id``.

    Needs ``ec2:DescribeVolumes``.

    Gives a pair of volumes.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f describe_volumes prod
    """
    return entry.run(globals(), volumes.describe_volumes, name, kwargs, call)


def show_volume(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List the comma-separated ``volume_id``, or an instance's volumes.

    Needs ``ec2:DescribeVolumes``.

    Gives a pair of volumes.

    CLI Example:

    .. code-block:: bash

        salt-cloud -a show_volume web1
        salt-cloud -f show_volume prod volume_id=vol-0123456789abcdef0
    """
    return entry.run(globals(), volumes.show_volume, name, kwargs, call)


def create_snapshot(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Snapshot ``volume_id``.

    Takes ``description``. Needs ``ec2:CreateSnapshot``.

    Gives the reply.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f create_snapshot prod volume_id=vol-0123456789abcdef0
    """
    return entry.run(globals(), snapshots.create_snapshot, name, kwargs, call)


def delete_snapshot(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Delete ``snapshot_id``.

    Needs ``ec2:DeleteSnapshot``.

    Gives an empty pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f delete_snapshot prod snapshot_id=snap-0123456789abcdef0
    """
    return entry.run(globals(), snapshots.delete_snapshot, name, kwargs, call)


def copy_snapshot(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Copy ``source_snapshot_id`` from ``source_region``, and give the copy's id.

    Takes ``description``. Needs ``ec2:CopySnapshot``.

    Gives a pair of one reply, with ``snapshotId``.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f copy_snapshot prod source_region=us-east-1 source_snapshot_id=snap-01234567
    """
    return entry.run(globals(), snapshots.copy_snapshot, name, kwargs, call)


def describe_snapshots(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    List snapshots.

    Takes ``snapshot_id`` or ``snapshot_ids``, ``owner`` and ``restorable_by``, each
    comma-separated. Needs ``ec2:DescribeSnapshots``.

    Gives a pair of snapshots. With no argument, EC2 includes every public one.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f describe_snapshots prod owner=self
    """
    return entry.run(globals(), snapshots.describe_snapshots, name, kwargs, call)


def create_keypair(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Create the key pair ``keyname``, and give its private key as ``keyMaterial``.

    Needs ``ec2:CreateKeyPair``.

    Gives a pair of one reply.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f create_keypair prod keyname=deploy
    """
    return entry.run(globals(), key_pairs.create_keypair, name, kwargs, call)


def import_keypair(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Import the public key in ``file`` as ``keyname``.

    Needs ``ec2:ImportKeyPair``.

    Gives a pair of one reply.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f import_keypair prod keyname=deploy file=/etc/salt/deploy.pub
    """
    return entry.run(globals(), key_pairs.import_keypair, name, kwargs, call)


def show_keypair(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show the key pair ``keyname``.

    Needs ``ec2:DescribeKeyPairs``.

    Gives a pair of one key pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f show_keypair prod keyname=deploy
    """
    return entry.run(globals(), key_pairs.show_keypair, name, kwargs, call)


def delete_keypair(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Delete the key pair ``keyname``.

    Needs ``ec2:DeleteKeyPair``.

    Gives an empty pair.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f delete_keypair prod keyname=deploy
    """
    return entry.run(globals(), key_pairs.delete_keypair, name, kwargs, call)


def show_image(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Show the image whose id is ``image``.

    Needs ``ec2:DescribeImages``.

    Gives a list of one image.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f show_image prod image=ami-0123456789abcdef0
    """
    return entry.run(globals(), images.show_image, name, kwargs, call)


def register_image(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Register the image ``ami_name`` from ``block_device_mapping``, or from ``snapshot_id``,
    ``root_device_name`` and ``volume_type`` (gp2).

    Takes ``description``, ``virtualization_type`` and ``architecture``. Needs
    ``ec2:RegisterImage``.

    Gives the reply.

    CLI Example:

    .. code-block:: bash

        salt-cloud -f register_image prod ami_name=base snapshot_id=snap-01234567 \
            root_device_name=/dev/xvda
    """
    return entry.run(globals(), images.register_image, name, kwargs, call)


def update_pricing(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Withdrawn. Fails with a message that says so.
    """
    return entry.run(globals(), catalogue.pricing, name, kwargs, call)


def show_pricing(name: _Name = None, kwargs: _Arguments = None, call: _Kind = None) -> object:
    """
    Withdrawn. Fails with a message that says so.
    """
    return entry.run(globals(), catalogue.pricing, name, kwargs, call)


def volume_create(**kwargs: object) -> object:
    """
    Do as ``create_volume`` for the ``cloud`` module and states.

    The name becomes the volume's ``Name`` tag. Needs ``ec2:CreateVolume`` and ``ec2:CreateTags``.

    CLI Example:

    .. code-block:: bash

        salt-call cloud.volume_create prod data zone=eu-west-1a size=20
    """
    return entry.run(globals(), named_volumes.volume_create, None, kwargs, "function")


def volume_list(**kwargs: object) -> object:
    """
    Do as ``describe_volumes`` for the ``cloud`` module.

    The volume states get a mapping by name. Needs ``ec2:DescribeVolumes``.

    CLI Example:

    .. code-block:: bash

        salt-call cloud.volume_list prod
    """
    return entry.run(globals(), named_volumes.volume_list, None, kwargs, "function")


def volume_delete(**kwargs: object) -> object:
    """
    Delete the one volume with this name or id, for the ``cloud`` module and states.

    Needs ``ec2:DescribeVolumes`` and ``ec2:DeleteVolume``.

    CLI Example:

    .. code-block:: bash

        salt-call cloud.volume_delete prod data
    """
    return entry.run(globals(), named_volumes.volume_delete, None, kwargs, "function")


def volume_attach(**kwargs: object) -> object:
    """
    Attach the one volume with this name or id to ``server_name``, as ``device``.

    Needs ``ec2:DescribeVolumes`` and ``ec2:AttachVolume``.

    CLI Example:

    .. code-block:: bash

        salt-call cloud.volume_attach prod data server_name=web1 device=/dev/sdf
    """
    return entry.run(globals(), named_volumes.volume_attach, None, kwargs, "function")


def volume_detach(**kwargs: object) -> object:
    """
    Detach the one volume with this name or id, from ``server_name`` if that is given.

    Needs ``ec2:DescribeVolumes`` and ``ec2:DetachVolume``.

    CLI Example:

    .. code-block:: bash

        salt-call cloud.volume_detach prod data server_name=web1
    """
    return entry.run(globals(), named_volumes.volume_detach, None, kwargs, "function")


hooks.install()
if not hooks.guards_minion_keys():
    del create  # Core would overwrite a minion's key before it let create refuse.

# Each load runs this file again in the same namespace. Salt 3008's loader then raises if it finds
# the text that core puts here while another thread is in the driver.
__active_provider_name__ = None
