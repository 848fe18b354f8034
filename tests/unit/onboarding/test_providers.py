"""ec2xacct.providers, in process against the sandbox."""

import pathlib
import re
import stat
from unittest import mock

import hypothesis
import jinja2
import pytest
import salt.config
import salt.utils.yaml
from hypothesis import strategies

from saltext_ec2xacct.onboarding import organization
from saltext_ec2xacct.onboarding import provider_file
from saltext_ec2xacct.onboarding.organization import Member
from saltext_ec2xacct.output import ec2xacct as outputter
from saltext_ec2xacct.runners import ec2xacct
from saltext_ec2xacct.sandbox import backend
from tests.support.fleet import DEV
from tests.support.fleet import INSTANCE_ROLE
from tests.support.fleet import PROD
from tests.support.fleet import STAGE

pytestmark = pytest.mark.slow

MANAGEMENT = "888888888888"


class Org:
    """An organisation, and a source provider that reaches its management account by a role."""

    def __init__(self, salt):
        self.salt, self.aws = salt, salt.aws
        self.file = salt.config_dir / "cloud.providers.d" / "org.conf"
        self.api = self.aws.client("organizations", MANAGEMENT)
        self.api.create_organization()
        self.root = self.api.list_roots()["Roots"][0]["Id"]
        self.reader = self.aws.add_role(MANAGEMENT, "reader")
        self.source()
        self.add(DEV, "Shop Dev")
        self.add(PROD, "Shop Prod")

    def source(self, others=(), **settings):
        usual = {"driver": "ec2", **INSTANCE_ROLE, "role_arn": self.reader, "enabled": False}
        self.salt.providers({"org": usual | settings, **dict(others)})

    def add(self, account, name, unit=None, **tags):
        tagged = [{"Key": key, "Value": value} for key, value in tags.items()]
        self.api.create_account(Email=f"{account}@example.com", AccountName=name, Tags=tagged)
        if unit:
            self.api.move_account(
                AccountId=account, SourceParentId=self.root, DestinationParentId=unit
            )
        self.aws.add_role(account)

    def unit(self, name, parent=None):
        made = self.api.create_organizational_unit(ParentId=parent or self.root, Name=name)
        return made["OrganizationalUnit"]["Id"]

    def run(self, function, **kwargs):
        opts = {"conf_file": str(self.salt.config_dir / "master")}
        with mock.patch.multiple(ec2xacct, __opts__=opts, __context__={}, create=True):
            return getattr(ec2xacct, function)(**kwargs)

    def show(self, **kwargs):
        return self.run(
            "providers", **{"source": "org", "role": "salt", "exclude": MANAGEMENT} | kwargs
        )

    def write(self, **kwargs):
        return self.show(**{"file": str(self.file)} | kwargs)

    def loaded(self, alias):
        return salt.config.cloud_config(str(self.salt.config_dir / "cloud"))["providers"][alias][
            "ec2"
        ]

    @property
    def mode(self):
        return stat.S_IMODE(self.file.stat().st_mode)


@pytest.fixture
def org(salt_sandbox):
    return Org(salt_sandbox)


def named(report, key="accounts"):
    assert report["retcode"] == 0, report
    return {row["provider"]: row["account_id"] for row in report[key]}


def test_the_written_providers_reach_their_accounts_with_the_sources_keys(org):
    keys = org.aws.add_user(org.aws.master_account)
    org.source(id=keys.id, key=keys.key)
    org.aws.add_instance(PROD, "web", "us-west-2")

    report = org.write(regions="eu-west-1,us-west-2")

    assert named(report) == named(report, "added") == {"shop-dev": DEV, "shop-prod": PROD}
    assert {call.account for call in org.aws.calls(service="organizations")} == {MANAGEMENT}
    assert (org.mode, report["warnings"]) == (0o644, [])
    assert keys.key not in org.file.read_text()
    assert [row["provider"] for row in org.run("inventory")["instances"]] == ["shop-prod"]
    places = {(call.account, call.region) for call in org.aws.calls(service="ec2")}
    assert places == {(one, region) for one in (DEV, PROD) for region in ("eu-west-1", "us-west-2")}
    assert {call.caller for call in org.aws.calls("AssumeRole")} == {keys.arn}


def test_printing_changes_nothing_and_gives_the_files_text(org):
    shown = outputter.output(org.show())
    assert not org.file.exists()

    org.write()
    assert shown == org.file.read_text()
    assert outputter.output(org.show()) == shown


def test_what_belongs_to_the_source_is_not_inherited(org):
    policy = {"Statement": [{"Effect": "Allow", "Action": "organizations:*", "Resource": "*"}]}
    own = {"external_id": "xy", "role_policy": policy, "subnetid": "subnet-1"}
    own |= {"availability_zone": "us-east-1a", "iam_profile": f"arn:aws:iam::{MANAGEMENT}:x/y"}
    org.source(**own, keyname="ops", locations=["us-west-2"], allowed_account_ids=[MANAGEMENT])

    org.write(regions="eu-west-1")

    loaded = org.loaded("shop-dev")
    assert [loaded[key] for key in (*own, "enabled")] == [None] * 6
    assert (loaded["keyname"], loaded["locations"]) == ("ops", ["eu-west-1"])
    assert loaded["allowed_account_ids"] == [DEV]
    assert org.run("inventory")["retcode"] == 0


def test_every_page_is_read_and_only_active_accounts_are_kept(org):
    for number in range(40):
        org.add(f"{number:012}", f"team {number}")
    org.api.close_account(AccountId=DEV)
    org.aws.habits.empty_pages = True

    found = named(org.write())

    assert (len(found), DEV in found.values()) == (41, False)
    assert len(org.aws.calls("ListAccounts")) == 6
    assert org.loaded("team-7")["allowed_account_ids"] == ["000000000007"]


def test_an_organisation_listing_that_repeats_a_page_writes_nothing(org, lost_tokens):
    org.aws.habits.empty_pages = True

    report = org.write()

    assert report["retcode"] != 0
    assert "repeats a page" in str(report)
    assert len(org.aws.calls("ListAccounts")) == 2
    assert not org.file.exists()


def test_units_are_nested_and_tags_must_all_match(org):
    work = org.unit("Work loads")
    inner = org.unit("EU", org.unit("Prod", work))
    org.add("444444444444", "outer", work, env="prod")
    org.add("555555555555", "inner", inner, env="prod", pci="yes")
    org.add("666666666666", "other", org.unit("Sandbox"), env="test")

    assert [*named(org.show(ou=work))] == ["inner", "outer"]
    assert [*named(org.show(ou="Work loads/Prod,Sandbox"))] == ["inner", "other"]
    assert [*named(org.show(tag="env"))] == ["inner", "other", "outer"]
    assert [*named(org.show(tag={"env": "prod", "pci": "yes"}))] == ["inner"]
    assert [*named(org.show(tag="env=prod", ou=work, exclude="inner"))] == ["outer"]


def test_a_forbidden_account_is_left_out(org):
    org.source(forbidden_account_ids=[PROD])

    assert named(org.show()) == {"shop-dev": DEV}


def test_an_alias_never_moves_to_another_account(org):
    org.write()
    backend.store("organizations", MANAGEMENT, "aws").get_account_by_id(DEV).name = "Renamed"
    org.api.close_account(AccountId=PROD)

    report = org.write()
    assert (named(report), named(report, "gone")) == ({"shop-dev": DEV}, {"shop-prod": PROD})
    assert outputter.output(report).split()[:3] == ["gone", "shop-prod", PROD]

    org.add(STAGE, "Shop Prod")
    report = org.write()
    assert (named(report, "added"), report["gone"]) == ({f"shop-prod-{STAGE}": STAGE}, [])


def test_an_account_that_returns_gets_back_the_alias_it_was_given_by_hand(org):
    org.write()
    org.file.write_text(org.file.read_text().replace('"shop-prod":', "live:"))
    org.write(exclude=[MANAGEMENT, PROD])

    assert named(org.write(), "added") == {"live": PROD}


def test_an_alias_is_never_merged_into_someone_elses_provider(org):
    org.source({"shop-prod": {"driver": "other"}})
    assert named(org.write()) == {"shop-dev": DEV, f"shop-prod-{PROD}": PROD}

    org.source({"shop-dev": {"driver": "ec2", "keyname": "mine"}})
    assert "in another file" in org.write()["error"]


@pytest.mark.parametrize(
    ("name", "alias"),
    [
        ("Café: EU.prod", "cafe-eu-prod"),
        ("sdb://vault/key", "sdb-vault-key"),
        ("{{ 7 * 7 }} x #", "7-7-x"),
        *((word, f"{word}-{STAGE}") for word in ("no", "2024", "null", "ec2", "user", "id", "org")),
        ("本番", f"account-{STAGE}"),
    ],
)
def test_any_name_gives_a_provider_that_salt_loads(org, name, alias):
    org.add(STAGE, name)

    assert named(org.write())[alias] == STAGE
    assert org.loaded(alias)["role_arn"] == f"arn:aws:iam::{STAGE}:role/salt"


@hypothesis.given(
    strategies.lists(
        strategies.text(max_size=8)
        | strategies.sampled_from(["A", "a", "{{", "{#", "{%", "a-000000000001", "0x1f", "1e3"]),
        max_size=6,
    )
)
def test_names_stay_text_and_aliases_stay_distinct(names):
    members = [Member(f"{number:012}", name, "aws", True) for number, name in enumerate(names)]
    given = organization.assign_aliases(members, {}, ())
    entries = [
        provider_file.Entry(given[one.id], one.id, one.name, {"x": one.name}) for one in members
    ]

    text = provider_file.render(entries, {}, provider_file.Earlier())

    assert given == organization.assign_aliases(members[::-1], {}, ())
    assert jinja2.Template(text, keep_trailing_newline=True).render() == text
    assert (salt.utils.yaml.safe_load(text) or {}) == {
        given[one.id]: {"x": one.name} for one in members
    }
    for alias in given.values():
        assert re.fullmatch("[a-z0-9_-]+", alias)
        assert salt.utils.yaml.safe_load(alias) == alias


def test_chain_goes_through_the_sources_role_and_hides_its_external_id(org):
    org.aws.add_role(MANAGEMENT, "reader", external_id="hub-secret")
    org.source(external_id="hub-secret")
    for account in (DEV, PROD):
        org.aws.add_role(account, trusts=[org.reader])

    assert "Give file=" in org.show(chain=True)["error"]
    report = org.write(chain=True)

    assert (org.mode, "hub-secret" in str(report)) == (0o600, False)
    assert org.run("inventory")["retcode"] == 0
    spokes = [call for call in org.aws.calls("AssumeRole") if call.account == MANAGEMENT]
    assert [call.params.get("ExternalId") for call in spokes] == [None, None]


def test_a_secret_tightens_the_mode_and_a_link_to_one_does_not(org, monkeypatch):
    monkeypatch.setenv("THE_ID", "spoke-secret")
    org.salt.configure("cloud", osenv={"driver": "env"})
    org.aws.add_role(DEV, external_id="spoke-secret")

    org.write(external_id="sdb://osenv/THE_ID")
    assert (org.mode, "spoke-secret" in org.file.read_text()) == (0o644, False)
    assert org.run("inventory")["retcode"] == 0

    org.write(external_id="spoke-secret")
    assert org.mode == 0o600


def test_what_is_set_for_one_account_survives_new_arguments_and_its_absence(org):
    org.write()
    own = "enabled: no\n  userdata: |\n    a\n\n    {{ b }}\n  default_tags: {cost: 42}"
    text = org.file.read_text().replace("enabled: null", own, 1)
    org.file.write_text(text.replace('location: "us-east-1"', "location: us-west-2", 1))
    wanted = {"enabled": False, "userdata": "a\n\n{{ b }}\n", "default_tags": {"cost": 42}}

    assert org.write(regions="eu-west-1")["changed"]
    assert not org.write(regions="eu-west-1")["changed"]
    assert named(org.write(exclude=[MANAGEMENT, DEV]), "gone") == {"shop-dev": DEV}
    org.write(regions="eu-west-2")

    dev, prod = org.loaded("shop-dev"), org.loaded("shop-prod")
    assert {key: dev[key] for key in wanted} == wanted
    assert (dev["location"], dev["locations"]) == ("us-west-2", ["eu-west-2"])
    assert (prod["location"], prod["enabled"]) == ("eu-west-2", None)


def test_a_file_of_format_1_keeps_its_aliases_and_what_was_set_in_it(org):
    org.file.write_bytes((pathlib.Path(__file__).parent / "stored" / "format1.conf").read_bytes())
    org.add(STAGE, "Stage")

    report = org.write(regions="eu-west-1")

    assert named(report) == {"development": DEV, "staging": STAGE, "shop-prod": PROD}
    development = org.loaded("development")
    assert (development["enabled"], development["location"]) == (False, "eu-west-1")


def test_an_account_that_goes_is_reported_with_its_live_instances(org):
    org.add(STAGE, "Stage")
    org.write(regions="eu-west-1,us-west-2")
    web = org.aws.add_instance(PROD, "web", "us-west-2")
    org.aws.add_instance(PROD, "old", "us-west-2", "terminated")
    org.aws.add_role(DEV, trusts=[])

    report = org.write(exclude=[MANAGEMENT, DEV, PROD])

    live = {"id": web, "name": "web", "state": "running", "region": "us-west-2"}
    assert [row["instances"] for row in report["gone"]] == [None, [live]]
    assert "may still have instances" in report["warnings"][0]
    assert f"live  shop-prod  {web}  web  us-west-2  running" in outputter.output(report)


def test_one_profile_serves_many_accounts_as_the_manual_shows(org):
    page = (pathlib.Path(__file__).parents[3] / "docs" / "organisation.md").read_text()
    path = org.salt.write("agents.map", re.search(r"agents\.map\n\n(.*?)```", page, re.S)[1])
    org.add(STAGE, "Shop Test")
    org.write()
    org.salt.profiles(
        {"web-test": {"provider": "shop-test", "image": org.aws.image, "size": "t3.micro"}}
    )

    assert org.salt.cloud("-m", path).returncode == 0

    assert {(host.name, host.account) for host in org.aws.instances()} == {
        ("agent-shop-prod", PROD),
        ("agent-shop-test", STAGE),
    }


def test_the_file_is_replaced_whole_and_only_if_it_changes(org):
    org.write()
    org.file.chmod(0o640)
    inode = org.file.stat().st_ino
    assert (org.write()["changed"], org.file.stat().st_ino) == (False, inode)

    org.add(STAGE, "Stage")
    with org.file.open() as reader:
        assert org.write()["changed"]
        assert STAGE not in reader.read()
    assert org.mode == 0o640
    assert sorted(path.name for path in org.file.parent.iterdir()) == ["org.conf", "sandbox.conf"]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: "mine: {driver: ec2}\n", "was not written by ec2xacct.providers"),
        (lambda text: text.replace("format 2", "format 21"), "newer format"),
        (lambda text: text + "mine: {driver: ec2}\n", "by hand"),
        (lambda text: text + "[\n", "Correct the cloud configuration first"),
    ],
)
def test_a_file_that_is_not_wholly_ours_is_left_alone(org, edit, said):
    org.write()
    text = edit(org.file.read_text())
    org.file.write_text(text)

    assert said in org.write()["error"]
    assert org.file.read_text() == text


def test_one_failed_call_leaves_the_file_as_it_was(org):
    org.add(STAGE, "Stage", env="prod")
    org.write()
    before = org.file.read_text()
    org.aws.fail("ListTagsForResource", code="InvalidInputException", skip=1, times=1)

    assert "ListTagsForResource failed" in org.write(tag="env")["error"]
    assert org.file.read_text() == before


def test_warns_of_a_file_that_salt_does_not_read_and_of_orphaned_profiles(org):
    assert "does not read" in org.write(file=str(org.file.with_suffix(".yml")))["warnings"][0]

    org.salt.profiles({"web": {"provider": "shop-prd"}})
    assert "'shop-prd', which does not exist" in org.write()["warnings"][0]


def test_a_member_is_refused_until_it_is_a_delegated_administrator(org):
    org.source(role_arn=org.aws.add_role(DEV))
    assert "management account, or a delegated administrator" in org.show()["error"]

    org.api.register_delegated_administrator(AccountId=DEV, ServicePrincipal="ssm.amazonaws.com")
    assert len(named(org.show())) == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"role": None}, "role is empty"),
        ({"role": f"arn:aws:iam::{DEV}:role/salt"}, "the part of its ARN after role/"),
        ({"source": "orgs"}, "Did you mean org?"),
        ({"source": "heir"}, "uses extends"),
        ({"source": "extends-me"}, "Salt hangs"),
        ({"source": "outsider"}, "not a member of an organization"),
        ({"regions": "eu-west-1a"}, "is a zone"),
        ({"ou": "Nope"}, "has no unit named 'Nope'"),
        ({"ou": "ou-abcd-12345678"}, "has no unit ou-abcd-12345678"),
        ({"ou": ""}, "ou is empty"),
        ({"tag": "absent"}, "Nothing was written"),
        ({"exclude": "Shop Prd"}, "no account of the organisation is 'Shop Prd'"),
        ({"external_id": "a b"}, "external_id must be"),
        ({"file": "."}, "is not a file"),
    ],
)
def test_bad_arguments_write_nothing(org, arguments, said):
    plain = {"driver": "ec2", **INSTANCE_ROLE}
    org.source({"heir": {"extends": "org:ec2"}, "extends-me": plain, "outsider": dict(plain)})

    report = org.write(**arguments)

    assert (report["retcode"], org.file.exists()) == (1, False)
    assert said in report["error"]
