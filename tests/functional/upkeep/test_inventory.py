"""ec2xacct.inventory through salt-run, and with it what all the runners share."""

from tests.support.fleet import DEV
from tests.support.fleet import STAGE


def test_json_has_the_rows_beside_the_failures(fleet):
    keys = fleet.aws.add_user("012345678901")
    fleet.provider("zero", id=keys.id, key=keys.key)
    fleet.aws.add_instance("012345678901", "web1", tags={"team": "a=b"})
    fleet.aws.add_role(STAGE, trusts=[])

    result = fleet.salt.runner(
        "ec2xacct.inventory", f"account=012345678901,{STAGE}", "tag=team=a=b"
    )

    assert result.returncode == result.json["retcode"] == 1
    assert [row["name"] for row in result.json["instances"]] == ["web1"]
    assert [row["account_id"] for row in result.json["failures"]] == [STAGE]
    assert fleet.accounts_called() == {"012345678901"}


def test_a_misspelt_argument_exits_1_and_prints_nothing_on_stdout(fleet):
    result = fleet.salt.run("salt-run", "ec2xacct.inventory", "acount=1")

    assert (result.returncode, result.stdout) == (1, "")
    assert "Error: ec2xacct.inventory has no argument 'acount'. Write account." in result.stderr
    assert not fleet.aws.calls()


def test_an_orchestration_sees_success_and_failure(fleet):
    fleet.aws.add_role(STAGE, trusts=[])
    steps = {
        alias: {"salt.runner": [{"name": "ec2xacct.inventory"}, {"provider": alias}]}
        for alias in ("dev", "stage")
    }
    fleet.salt.write(str(fleet.salt.root / "states" / "list.sls"), steps)

    (states,) = fleet.salt.runner("state.orchestrate", "list").json["data"].values()

    assert {one["__id__"]: one["result"] for one in states.values()} == {
        "dev": True,
        "stage": False,
    }
    assert fleet.accounts_called() == {DEV}


def test_a_repeated_filter_is_refused_since_salt_would_keep_only_the_last(fleet):
    fleet.aws.add_instance(STAGE, "db1", tags={"env": "stage", "team": "shop"})

    result = fleet.salt.run("salt-run", "ec2xacct.action", "stop", "tag=env=dev", "tag=team=shop")

    assert (result.returncode, fleet.aws.calls()) == (1, [])
    assert "tag is given more than once" in result.stderr
