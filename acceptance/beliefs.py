"""What the driver believes about AWS, and the sandbox imitates: one check for each belief.

The first line of a check's docstring is its title in the report.
"""

import functools
import re
import uuid

from botocore.exceptions import ClientError

from acceptance.accounts import RUN_TAG
from acceptance.accounts import SESSION_NAME
from acceptance.accounts import tags_of
from acceptance.expecting import ACCEPTED
from acceptance.expecting import Skipped
from acceptance.expecting import code_of
from acceptance.expecting import eventually
from acceptance.expecting import expect
from acceptance.expecting import outcome
from acceptance.expecting import patiently
from acceptance.expecting import refusal
from acceptance.sites import other_size
from acceptance.specimens import GREETING
from acceptance.specimens import TAGS
from acceptance.specimens import Specimens
from saltext_ec2xacct.ec2 import query

_XEN_SIZE = "t2.nano"


def token_repeat(made: Specimens) -> None:
    """A launch that is sent again gives the same instance"""
    first = made.running
    again = made.ec2.run_instances(**made.request)["Instances"]
    expect("The second reply", [one["InstanceId"] for one in again], [first])


def token_mismatch(made: Specimens) -> None:
    """A client token with other parameters gives IdempotentParameterMismatch"""
    made.site.await_state(made.running, "running")
    code = outcome(made.ec2.run_instances, **made.request | {"UserData": "#!/bin/sh\n"})
    expect("The second launch", code, "IdempotentParameterMismatch")


def token_refused(made: Specimens) -> None:
    """A launch that is refused for its spot price makes nothing, and still binds its token"""
    request = made.site.refused_spot()
    by_token = query.exactly("client-token", request["ClientToken"])
    expect("What it launched", made.site.account.instances(Filters=[by_token]), [])
    del request["InstanceMarketOptions"]
    code = outcome(made.ec2.run_instances, **request)
    expect("That token on demand", code, "IdempotentParameterMismatch")


def token_filter(made: Specimens) -> None:
    """An instance is found by its client token"""
    token = made.request["ClientToken"]
    made.expect_match(*(query.exactly("client-token", text) for text in (token, token[:-1])))
    expect("The listed token", made.site.instance(made.running)["ClientToken"], token)


def token_after_end(made: Specimens) -> None:
    """The client token of a terminated instance launches nothing"""
    instance, request = made.ended
    replies = []
    code, _ = refusal(lambda: replies.extend(made.ec2.run_instances(**request)["Instances"]))
    found = [one["InstanceId"] for one in replies] or code
    expect("The second launch", found, "IdempotentInstanceTerminated", [instance])


def token_parts(made: Specimens) -> None:
    """A client token makes one volume, or one network interface"""
    for add in (made.site.add_volume, made.site.add_interface):
        token = uuid.uuid4().hex
        expect("The second reply", add(ClientToken=token), add(ClientToken=token))


def filter_wildcards(made: Specimens) -> None:
    """In a filter, * and ? are wildcards, and brackets are not"""
    made.expect_match(query.pattern("tag:plain", "a*"), query.pattern("tag:plain", "b*"))
    made.expect_match(query.pattern("tag:plain", "a?c"), query.pattern("tag:plain", "a[b]c"))


def filter_escapes(made: Specimens) -> None:
    """In a filter, a backslash escapes a wildcard or itself"""
    odd = query.exactly("tag:odd", TAGS["odd"])
    made.expect_match(odd, query.exactly("tag:plain", "a*", "a?c"))


def filter_case(made: Specimens) -> None:
    """A filter matches the whole value, in the same case"""
    made.expect_match(query.exactly("tag:plain", "abc"), query.exactly("tag:plain", "ABC", "ab"))


def filter_limit(made: Specimens) -> None:
    """A call takes 200 filter values, and no more"""
    for count, wanted in ((200, ACCEPTED), (201, "FilterLimitExceeded")):
        names = query.exactly("tag:Name", *(f"{made.site.name}-{n}" for n in range(count)))
        expect(f"{count} values", outcome(made.ec2.describe_instances, Filters=[names]), wanted)


def listing_after_end(made: Specimens) -> None:
    """A terminated instance is listed without its disks, and can be terminated again"""
    instance, _ = made.ended
    eventually("Its disks", lambda: made.site.instance(instance)["BlockDeviceMappings"], [])
    expect("Ending it", outcome(made.ec2.terminate_instances, InstanceIds=[instance]), ACCEPTED)


def address_stays(made: Specimens) -> None:
    """With AllowReassociation false, an address in use gives Resource.AlreadyAssociated"""
    made.held_address()
    code = made.associate(made.interfaces[1], AllowReassociation=False)
    expect("The second association", code, "Resource.AlreadyAssociated")


def address_in_use(made: Specimens) -> None:
    """Releasing an address in use gives InvalidIPAddress.InUse"""
    code = outcome(made.ec2.release_address, AllocationId=made.held_address())
    if code == ACCEPTED:
        del made.address
    expect("The release", code, "InvalidIPAddress.InUse")


def address_moves(made: Specimens) -> None:
    """Without AllowReassociation, an address in use is taken from its holder"""
    made.held_address()
    expect("The second association", made.associate(made.interfaces[1]), ACCEPTED)
    eventually("The address's holder", made.holder, made.interfaces[1])


def address_owner(made: Specimens) -> None:
    """A public address that is not elastic is owned by amazon"""
    eventually("An association", lambda: "Association" in made.interface(), True)
    expect("Its owner", made.interface()["Association"]["IpOwnerId"], "amazon")


def tags_at_launch(made: Specimens) -> None:
    """A launch tags its instance, volume and interface, and DescribeTags finds them"""
    ids = {made.running, made.site.disk(made.running), made.interface()["NetworkInterfaceId"]}
    filters = [query.exactly("key", RUN_TAG), query.exactly("value", made.site.run_id)]

    def untagged() -> set[str]:
        tags = made.site.account.describe("describe_tags", "Tags", Filters=filters)
        return ids - {tag["ResourceId"] for tag in tags}

    eventually("What lacks the tag", untagged, set())


def tags_for_nothing(made: Specimens) -> None:
    """A launch that makes no interface refuses tags for one, and says so"""
    request = made.site.request(Name=made.site.name)
    del request["SubnetId"], request["SecurityGroupIds"]
    supplied = [{"DeviceIndex": 0, "NetworkInterfaceId": made.site.add_interface()}]
    code, message = refusal(
        patiently, made.ec2.run_instances, **request, NetworkInterfaces=supplied
    )
    expect("The launch", code, "InvalidParameterValue")
    expect(f"A word of tags in {message!r}", bool(re.search(r"\btag(s|ged)\b", message)), True)


def tags_with_template(made: Specimens) -> None:
    """A launch's tags for its volumes are added to a launch template's"""
    site = made.site
    template = site.add_template(query.tagged("volume", {"from": "template"}))
    request = site.request(Name=site.name) | {"LaunchTemplate": {"LaunchTemplateId": template}}
    disk = site.disk(site.launch(request))
    wanted = {"from": "template", RUN_TAG: site.run_id}
    eventually("Both", lambda: wanted.items() <= tags_of(site.volume(disk)).items(), True)


def tags_deleted(made: Specimens) -> None:
    """Deleting a tag by its key takes any value, but by an empty value only an empty one"""
    instance = [made.running]

    def left() -> set[str]:
        return tags_of(made.site.instance(made.running)).keys() & {"kept", "gone"}

    made.ec2.create_tags(Resources=instance, Tags=query.tag_list({"kept": "1", "gone": "1"}))
    eventually("The new tags", left, {"kept", "gone"})
    made.ec2.delete_tags(Resources=instance, Tags=[{"Key": "kept", "Value": ""}, {"Key": "gone"}])
    eventually("The tags that are left", left, {"kept"})


def tags_unused(made: Specimens) -> None:
    """A new volume's reply has its tags, by whose key it is then found"""
    request = {"AvailabilityZone": made.site.zone, "Size": 1} | made.site.tagging("volume", new="1")
    volume = made.ec2.create_volume(**request)
    expect("The reply's tag", tags_of(volume).get("new"), "1")
    filters = [made.site.ours, query.exactly("tag-key", "new")]
    listed = functools.partial(made.site.account.describe, "describe_volumes", "Volumes")
    found = [volume["VolumeId"]]
    eventually("The volumes", lambda: [one["VolumeId"] for one in listed(Filters=filters)], found)


def volume_defaults(made: Specimens) -> None:
    """A change to gp3 that states no speed gives 3,000 IOPS and 125 MiB/s, however fast it was"""
    volume = made.site.add_volume(Size=200, VolumeType="gp2")
    patiently(made.ec2.modify_volume, VolumeId=volume, VolumeType="gp3")

    def traits() -> list[object]:
        found = made.site.volume(volume)
        return [found.get(key) for key in ("VolumeType", "Iops", "Throughput")]

    eventually("Its type and speeds", traits, ["gp3", 3000, 125])


def volume_key(made: Specimens) -> None:
    """A volume shows its KMS key's ARN, and DescribeKey tells the key that AWS manages"""
    volume = made.site.add_volume(Encrypted=True)
    arn = made.site.volume(volume)["KmsKeyId"]
    kms = made.site.account.client("kms")
    key = kms.describe_key(KeyId=arn)["KeyMetadata"]
    expect("The volume's key", arn, key["Arn"])
    if key["KeyManager"] != "AWS":
        raise Skipped("The account's default key for EBS is a customer key.")
    expect("The alias's key", kms.describe_key(KeyId="alias/aws/ebs")["KeyMetadata"]["Arn"], arn)


def listing_features(made: Specimens) -> None:
    """An instance shows its ENA and hibernation, and its type whether it needs ENA"""
    instance = made.site.instance(made.running)
    expect("ENA", instance.get("EnaSupport"), True)
    expect("Hibernation", instance.get("HibernationOptions"), {"Configured": False})
    (kind,) = made.ec2.describe_instance_types(InstanceTypes=[made.site.size])["InstanceTypes"]
    expect("A Nitro type's ENA", kind["NetworkInfo"]["EnaSupport"], "required")


def listing_zones(made: Specimens) -> None:
    """Only a zone that is named as its region and a letter is in the region's border group"""
    region = made.site.account.region
    for zone in made.ec2.describe_availability_zones(AllAvailabilityZones=True)[
        "AvailabilityZones"
    ]:
        ordinary = re.fullmatch(f"{region}[a-z]", zone["ZoneName"]) is not None
        expect(f"Whether {zone['ZoneName']} is", zone["NetworkBorderGroup"] == region, ordinary)


def console_latest(made: Specimens) -> None:
    """With Latest, the console shows what user data has printed"""
    eventually("That line", lambda: GREETING in made.site.console(made.running), True)


def console_stopped(made: Specimens) -> None:
    """A stopped instance's console can be read, at least without Latest"""
    read = functools.partial(outcome, made.ec2.get_console_output, InstanceId=made.stopped)
    codes = (ACCEPTED, "IncorrectInstanceState", "UnsupportedOperation")
    expect("With Latest", read(Latest=True), *codes)
    expect("Without it", read(), ACCEPTED)


def console_xen(made: Specimens) -> None:
    """Latest gives UnsupportedOperation on a type that is not built on Nitro"""
    site = made.site
    request = site.request(Name=site.name) | {"InstanceType": _XEN_SIZE}
    try:
        instance = site.launch(request)
    except ClientError as error:  # Newer regions, and the free plan, have no such type.
        raise Skipped(f"A {_XEN_SIZE} cannot be launched here ({code_of(error)}).") from error
    code = outcome(made.ec2.get_console_output, InstanceId=instance, Latest=True)
    expect("With Latest", code, "UnsupportedOperation")


def command_size(made: Specimens) -> None:
    """Run Command takes the largest script that a deploy may send"""
    code = outcome(
        made.site.account.ssm.send_command,
        # No instance has this value of the tag.
        Targets=[{"Key": f"tag:{RUN_TAG}", "Values": [f"{made.site.run_id}-absent"]}],
        DocumentName="AWS-RunShellScript",
        Parameters={"commands": ["#" * (64 * 1024 + 128)]},
    )
    expect("The command", code, ACCEPTED)


def code_not_found(made: Specimens) -> None:
    """An id that an account does not have gives its kind's NotFound"""
    # EC2 calls an invented id malformed, so these are real ones, asked of the other account.
    other = made.other.ec2
    for call, parameter, resource, kind in (
        (other.describe_instances, "InstanceIds", made.running, "InstanceID"),
        (other.describe_volumes, "VolumeIds", made.site.disk(made.running), "Volume"),
        (other.describe_addresses, "AllocationIds", made.address, "AllocationID"),
        (other.describe_subnets, "SubnetIds", made.site.subnet, "SubnetID"),
        (other.describe_security_groups, "GroupIds", made.site.group, "Group"),
        (
            other.describe_network_interfaces,
            "NetworkInterfaceIds",
            made.interfaces[0],
            "NetworkInterfaceID",
        ),
    ):
        expect(parameter, refusal(call, **{parameter: [resource]})[0], f"Invalid{kind}.NotFound")


def code_image(made: Specimens) -> None:
    """An image that does not exist gives InvalidAMIID"""
    code, _ = refusal(made.ec2.describe_images, ImageIds=["ami-00000000000000000"])
    expect("The family of the code", code.partition(".")[0], "InvalidAMIID")


def code_size(made: Specimens) -> None:
    """An instance type that does not exist gives InvalidInstanceType"""
    code, _ = refusal(made.ec2.describe_instance_types, InstanceTypes=["t3.absent"])
    expect("The family of the code", code.partition(".")[0], "InvalidInstanceType")


def code_resize_running(made: Specimens) -> None:
    """Changing a running instance's type gives IncorrectInstanceState"""
    size = {"Value": other_size(made.site.size)}
    code = outcome(made.ec2.modify_instance_attribute, InstanceId=made.running, InstanceType=size)
    expect("The change", code, "IncorrectInstanceState")


def code_volume_in_use(made: Specimens) -> None:
    """Deleting an attached volume gives VolumeInUse"""
    expect(
        "The deletion",
        outcome(made.ec2.delete_volume, VolumeId=made.site.disk(made.running)),
        "VolumeInUse",
    )


def code_volume_state(made: Specimens) -> None:
    """Detaching a loose volume gives IncorrectState"""
    code = outcome(made.ec2.detach_volume, VolumeId=made.site.add_volume())
    expect("The detachment", code, "IncorrectState")


def code_interface_in_use(made: Specimens) -> None:
    """Deleting an attached interface gives a code that an undo waits out"""
    interface = made.interface()["NetworkInterfaceId"]
    code = outcome(made.ec2.delete_network_interface, NetworkInterfaceId=interface)
    expect("The deletion", code, "InvalidNetworkInterface.InUse", "InvalidParameterValue")


def code_protected(made: Specimens) -> None:
    """Terminating a protected instance gives OperationNotPermitted"""
    instance = made.site.launch(made.site.request() | {"DisableApiTermination": True})
    code = outcome(made.ec2.terminate_instances, InstanceIds=[instance])
    expect("The termination", code, "OperationNotPermitted")
    made.ec2.modify_instance_attribute(InstanceId=instance, DisableApiTermination={"Value": False})
    eventually(
        "The termination, once unprotected",
        lambda: outcome(made.ec2.terminate_instances, InstanceIds=[instance]),
        ACCEPTED,
    )


def code_instance_profile(made: Specimens) -> None:
    """An instance profile that is not there gives Invalid IAM Instance Profile"""
    request = made.site.request(Name=made.site.name)
    request["IamInstanceProfile"] = {"Name": f"{made.site.name}-absent"}
    code, message = refusal(made.ec2.run_instances, **request)
    expect("The launch", code, "InvalidParameterValue")
    expect(f"Those words in {message!r}", "Invalid IAM Instance Profile" in message, True)


def code_no_agent(made: Specimens) -> None:
    """A command for an instance with no live agent gives InvalidInstanceId"""
    code = outcome(
        made.site.account.ssm.send_command,
        InstanceIds=[made.stopped],
        DocumentName="AWS-RunShellScript",
        Parameters={"commands": ["true"]},
    )
    expect("The command", code, "InvalidInstanceId")


def code_dry_run(made: Specimens) -> None:
    """A dry run gives DryRunOperation, or UnauthorizedOperation with an encoded reason"""
    request = made.site.request() | {"DryRun": True}
    expect("An allowed launch", outcome(made.ec2.run_instances, **request), "DryRunOperation")
    listing = {"Effect": "Allow", "Action": "ec2:DescribeInstances", "Resource": "*"}
    narrowed = made.site.account.client("ec2", {"Version": "2012-10-17", "Statement": [listing]})
    code, message = refusal(narrowed.run_instances, **request)
    expect("A denied launch", code, "UnauthorizedOperation")
    expect("An encoded reason", "Encoded authorization failure message: " in message, True)


def code_role(made: Specimens) -> None:
    """A role that cannot be assumed gives AccessDenied"""
    account = made.site.account
    absent = f"{account.role_arn.partition('/')[0]}/{made.site.name}-absent"
    assume = account.own_client("sts").assume_role
    expect("STS", outcome(assume, RoleArn=absent, RoleSessionName=SESSION_NAME), "AccessDenied")


def code_keys(made: Specimens) -> None:
    """Keys that AWS does not know give AuthFailure, or from STS InvalidClientTokenId"""
    keys = {"aws_access_key_id": "AKIAIOSFODNN7EXAMPLE", "aws_secret_access_key": "unknown"}
    ec2, sts = (made.site.account.own_client(service, **keys) for service in ("ec2", "sts"))
    expect("EC2", outcome(ec2.describe_instances, Filters=[made.site.ours]), "AuthFailure")
    expect("STS", outcome(sts.get_caller_identity), "InvalidClientTokenId")


CHECKS = (
    *(token_repeat, token_mismatch, token_refused, token_filter, token_after_end, token_parts),
    *(filter_wildcards, filter_escapes, filter_case, filter_limit, listing_after_end),
    *(address_stays, address_in_use, address_moves, address_owner),
    *(tags_at_launch, tags_for_nothing, tags_with_template, tags_deleted),
    *(tags_unused, volume_defaults, volume_key, listing_features, listing_zones),
    *(console_latest, console_stopped, console_xen, command_size),
    *(code_not_found, code_image, code_size, code_resize_running),
    *(code_volume_in_use, code_volume_state, code_interface_in_use, code_instance_profile),
    *(code_no_agent, code_dry_run, code_role, code_keys, code_protected),
)
