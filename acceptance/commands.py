"""The real salt-cloud and salt-run, driven through what an operator does.

The first line of a check's docstring is its title in the report.
"""

import json

from acceptance.accounts import Json
from acceptance.accounts import tags_of
from acceptance.expecting import eventually
from acceptance.expecting import expect
from acceptance.master import Master
from acceptance.sites import LOW_PRICE
from acceptance.sites import other_size

#: In half a gigabyte of memory, dnf is killed before it has installed anything.
_ADD_SWAP = """\
#!/bin/sh
dd if=/dev/zero of=/swap bs=1M count=1024 && chmod 600 /swap && mkswap /swap && swapon /swap
"""


def life_cycle(master: Master) -> None:
    """A map is launched in both accounts, listed, acted on and destroyed"""
    first, second = master.sites
    web, db = master.name("web"), master.name("db")
    master.configure()
    path = master.salt.write("hosts.map", {"first": [web], "second": [db]})

    made = master.cloud("-P", "-m", path).json
    ids = master.await_hosts([web], [db])
    expect("The ids in the result", {name: made[name]["instanceId"] for name in ids}, ids)
    master.cloud("-m", path)
    expect("The hosts after a second run", master.await_hosts([web], [db]), ids)

    listed = master.cloud("-Q").json
    places = {name: [at for at in listed if name in listed[at]["ec2"]] for name in ids}
    expect("Where -Q lists them", places, {web: ["first"], db: ["second"]})

    for action, state in (("stop", "stopped"), ("start", "running")):
        master.cloud("-a", action, web)
        first.await_state(ids[web], state)
        master.settle()

    namesake = second.launch(second.request(Name=web))
    master.await_hosts([web], [db, web])
    refused = master.cloud("-d", web, exits=1).output
    expect("Both are named in the refusal", ids[web] in refused and namesake in refused, True)
    master.await_hosts([web], [db, web])

    master.cloud("-d", "-m", path)
    expect("What the map's destroy left", master.await_hosts([], [web]), {web: namesake})


def deploy_without_ssh(master: Master) -> None:
    """A host installs Salt from its user data, and the key on its console is accepted"""
    name = master.name("minion")
    # No host can reach this machine, so the minion is left knocking at its own door.
    minion = {"master": "127.0.0.1"}
    master.configure(deploy=True, deploy_method="userdata", userdata=_ADD_SWAP, minion=minion)

    made = master.cloud("-p", "second", name).json[name]
    expect("deployed", made.get("deployed"), True)
    expect("The accepted keys", master.salt.accepted_keys(), [name])
    instance = master.await_hosts([], [name])[name]
    key = "".join((master.salt.pki_dir / "minions" / name).read_text("ascii").splitlines()[1:-1])
    eventually("That key is on the console", lambda: key in master.sites[1].console(instance), True)

    master.cloud("-d", name)
    master.await_hosts([], [])
    expect("The keys after a destroy", master.salt.accepted_keys(), [])


def plan_and_apply(master: Master) -> None:
    """A host is planned and created, and then changed in place and resized"""
    site, name = master.sites[1], master.name("app")
    host = ("profile=second", f"names={name}")

    def configure(tier: str, gigabytes: int, **settings: object) -> None:
        volumes = [{"device": "/dev/sdf", "size": gigabytes, "type": "gp3"}]
        master.configure(
            tag={"tier": tier}, volumes=volumes, del_all_vols_on_destroy=True, **settings
        )

    def row(runner: str, status: str, *args: str) -> Json:
        (found,) = master.runner(runner, *host, *args)["hosts"]
        expect(f"The {runner}, with {found['differences']}", found["status"], status)
        return found

    group = site.add_group(master.name("other"))
    configure("bronze", 1)
    row("plan", "create")
    master.await_hosts([], [])
    row("apply", "created")
    instance = master.await_hosts([], [name])[name]

    size = other_size(site.size)
    configure("gold", 2, securitygroupname=master.name("other"), size=size)
    ways = sorted(found["how"] for found in row("plan", "differs")["differences"])
    expect("How the four differences can be changed", ways, ["in_place"] * 3 + ["stop"])
    row("apply", "updated", "allow_stop=True")

    def observed() -> tuple[object, ...]:
        found = site.instance(instance)
        disks = {one["DeviceName"]: one["Ebs"]["VolumeId"] for one in found["BlockDeviceMappings"]}
        return (
            tags_of(found).get("tier"),
            site.volume(disks["/dev/sdf"])["Size"],
            [one["GroupId"] for one in found["SecurityGroups"]],
            found["InstanceType"],
            found["State"]["Name"],
        )

    eventually("The host", observed, ("gold", 2, [group], size, "running"))
    master.settle()
    row("plan", "as_configured")


def capacity(master: Master) -> None:
    """A host whose spot price is too low is launched on demand, and is then as configured"""
    site, name = master.sites[0], master.name("spare")
    site.refused_spot()
    size = other_size(site.size)
    spot = {"spot_price": LOW_PRICE, "on_demand_fallback": True}
    master.configure(size=[size], subnetname=[site.name], spot_config=spot)

    used = master.cloud("-p", "first", name).json[name]["choice"]
    expect("The choice", (used["size"], used["market"]), (size, "on-demand"))
    instance = site.instance(master.await_hosts([name], [])[name])
    expect("Its InstanceLifecycle", instance.get("InstanceLifecycle"), None)
    (row,) = master.runner("plan", "profile=first", f"names={name}")["hosts"]
    expect(f"The plan, with {row['differences']}", row["status"], "as_configured")

    master.cloud("-d", name)
    master.await_hosts([], [])


def stack_and_saved_plan(master: Master) -> None:
    """A read-only role saves a plan that scales a stack down, and it is applied once"""
    kept, dropped, added = (master.name(word) for word in ("kept", "dropped", "added"))
    saved = master.salt.config_dir / "stack.plan"

    def stack(*names: str) -> tuple[str, ...]:
        return f"map={master.salt.write('stack.map', {'second': list(names)})}", "stack=acceptance"

    master.configure()
    master.runner("apply", *stack(kept, dropped))
    master.await_hosts([], [kept, dropped])

    reading = ("ec2xacct.policy", "document=role", "also=plan", "read_only=True")
    master.configure(role_policy=master.run("salt-run", *reading).json)
    flags = ("allow_destroy=True", f"save={saved}", "detailed_exitcode=True")
    master.run("salt-run", "ec2xacct.plan", *stack(kept, added), *flags, exits=2)
    (image,) = (
        one["id"]
        for one in json.loads(saved.read_text())["resolved"]
        if one["kind"] == "image parameter"
    )

    master.configure()
    master.runner("apply", f"plan={saved}")
    instance = master.await_hosts([], [kept, added])[added]
    expect("The new host's image", master.sites[1].instance(instance)["ImageId"], image)
    again = master.run("salt-run", "ec2xacct.apply", f"plan={saved}", exits=1).output
    expect("A second apply is refused", "no longer holds" in again, True)


def replace_host(master: Master) -> None:
    """A host is replaced, and keeps its volume and its elastic IP"""
    site, name = master.sites[0], master.name("data")
    host = ("profile=first", f"names={name}")
    master.configure(
        network_interfaces=[{"DeviceIndex": 0, "allocate_new_eip": True}],
        release_eips_on_destroy=True,
        block_device_mappings=[{"DeviceName": "/dev/sdf", "Ebs.VolumeSize": 1}],
    )

    def apply(*args: str) -> str:
        (row,) = master.runner("apply", *host, *args)["hosts"]
        return str(row["status"])

    def belongings(instance_id: str) -> tuple[object, ...]:
        found = site.instance(instance_id)
        disks = {one["DeviceName"]: one["Ebs"] for one in found["BlockDeviceMappings"]}
        data = disks.get("/dev/sdf", {})
        return data.get("VolumeId"), data.get("DeleteOnTermination"), found.get("PublicIpAddress")

    apply()
    old = master.await_hosts([name], [])[name]
    before = belongings(old)

    expect("The apply", apply(f"replace={name}"), "replaced")
    new = master.await_hosts([name], [])[name]
    expect("It has another instance", new != old, True)
    eventually("Its volume, how that ends, and its address", lambda: belongings(new), before)
    expect("A second apply", apply("allow_replace=True"), "unchanged")

    master.cloud("-d", name)
    master.await_hosts([], [])


def generated_policy(master: Master) -> None:
    """The generated policy, as the session's, allows a host with a volume and an address"""
    site, name = master.sites[0], master.name("narrow")
    settings = {
        "network_interfaces": [{"DeviceIndex": 0, "allocate_new_eip": True}],
        "release_eips_on_destroy": True,
        "volumes": [{"device": "/dev/sdf", "size": 1, "type": "gp3"}],
        "del_all_vols_on_destroy": True,
    }
    master.configure(**settings)
    # A session's policy holds 2,048 characters, which leaves no room for also=all.
    policy = master.run("salt-run", "ec2xacct.policy", "document=role").json
    master.configure(role_policy=policy, **settings)

    master.cloud("-p", "first", name)
    instance = master.await_hosts([name], [])[name]
    disks = site.instance(instance)["BlockDeviceMappings"]
    volumes = {disk["Ebs"]["VolumeId"] for disk in disks}

    def parts() -> tuple[int, int]:
        addresses = site.account.describe("describe_addresses", "Addresses", Filters=[site.ours])
        ours = site.account.describe("describe_volumes", "Volumes", Filters=[site.ours])
        live = {one["VolumeId"] for one in ours if not one["State"].startswith("delet")}
        return len(addresses), len(volumes & live)

    eventually("The addresses and volumes", parts, (1, 2))
    denied = master.cloud("-a", "reboot", name, exits=1).output
    expect("An action beyond the policy is denied", "UnauthorizedOperation" in denied, True)

    master.cloud("-d", name)
    master.await_hosts([], [])
    eventually("The addresses and volumes after a destroy", parts, (0, 0))


CHECKS = (
    life_cycle,
    deploy_without_ssh,
    plan_and_apply,
    capacity,
    replace_host,
    stack_and_saved_plan,
    generated_policy,
)
