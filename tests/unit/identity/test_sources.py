"""Where the first credentials come from."""

import ast
import getpass
import hashlib
import inspect
import json
import logging
import subprocess
import sys
import time
import types

import botocore.credentials
import botocore.httpsession
import botocore.tokens
import botocore.utils
import pytest

from saltext_ec2xacct import identity
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.errors import IdentityError
from saltext_ec2xacct.fleet import fanout
from saltext_ec2xacct.identity import sources
from saltext_ec2xacct.identity.settings import DEFAULT_CHAIN
from saltext_ec2xacct.identity.settings import METADATA
from saltext_ec2xacct.identity.settings import Connection
from saltext_ec2xacct.identity.settings import Source
from saltext_ec2xacct.sandbox.sts import timestamp
from tests.support.fleet import DEV
from tests.support.fleet import INSTANCE_ROLE
from tests.support.fleet import PROD
from tests.support.fleet import STAGE
from tests.support.identity import HUB
from tests.support.identity import account
from tests.support.identity import lands
from tests.support.identity import pass_time
from tests.support.identity import process_output
from tests.support.identity import python_command
from tests.support.identity import static

START_URL = "https://sso.example.com/start"


class Home:
    """A user's AWS files. Each source's method gives settings that sign in to HUB."""

    def __init__(self, aws, folder, monkeypatch):
        self.aws, self.folder, self.monkeypatch = aws, folder, monkeypatch
        self.role = aws.add_role(HUB, "source")
        self.setenv(AWS_CONFIG_FILE=folder / "config", AWS_SHARED_CREDENTIALS_FILE=folder / "keys")
        for reader in (botocore.credentials.SSOProvider, botocore.tokens.SSOTokenProvider):
            monkeypatch.setattr(reader, "_SSO_TOKEN_CACHE_DIR", str(folder))

    def setenv(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))

    def section(self, title, file="config", **settings):
        with (self.folder / file).open("a") as stream:
            stream.write(f"[{title}]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))

    def profile(self, **settings):
        self.section("profile ops", **settings)
        return {"aws_profile": "ops"}

    def key_pair(self, account_id):
        keys = self.aws.add_user(account_id)
        return {"aws_access_key_id": keys.id, "aws_secret_access_key": keys.key}

    def keys(self):
        return static(self.aws.add_user(HUB))

    def temporary_keys(self):
        keys = self.aws.add_user(HUB, temporary=True)
        return {**static(keys), "token": keys.token}

    def instance_role(self):
        self.aws.instance_role = self.role
        return INSTANCE_ROLE

    def profile_keys(self):
        self.section("ops", "keys", **self.key_pair(HUB))
        return {"aws_profile": "ops"}

    def profile_role(self, **more):
        self.section("profile base", **self.key_pair(self.aws.master_account))
        return self.profile(role_arn=self.role, source_profile="base", **more)

    def process(self, source=None):
        source = source or f"print({process_output(self.aws.add_user(HUB))!r})"
        return self.profile(credential_process=python_command(self.folder, source))

    def web_identity(self, token=None):
        path = self.folder / "token"
        path.write_text(token or self.aws.issue_token("web-identity", self.role))
        return self.profile(role_arn=self.role, web_identity_token_file=path)

    def sign_in(self, name, token=None, seconds=8 * 3600):
        cached = {
            "accessToken": token or self.aws.issue_token("sso", self.role),
            "expiresAt": timestamp(time.time() + seconds),
        }
        path = self.folder / f"{hashlib.sha1(name.encode()).hexdigest()}.json"
        path.write_text(json.dumps(cached))

    def sso(self, **login):
        self.sign_in("corp", **login)
        self.section("sso-session corp", sso_start_url=START_URL, sso_region="eu-west-1")
        return self.profile(sso_session="corp", sso_account_id=HUB, sso_role_name="source")

    def legacy_sso(self, **login):
        self.sign_in(START_URL, **login)
        portal = {"sso_start_url": START_URL, "sso_region": "eu-west-1"}
        return self.profile(**portal, sso_account_id=HUB, sso_role_name="source")

    def default_variables(self):
        self.setenv(**{name.upper(): value for name, value in self.key_pair(HUB).items()})
        return {}

    def default_profile(self):
        self.setenv(AWS_PROFILE=self.process()["aws_profile"])
        return {}

    def default_web_identity(self):
        self.web_identity()
        self.setenv(AWS_ROLE_ARN=self.role, AWS_WEB_IDENTITY_TOKEN_FILE=self.folder / "token")
        return {}

    def default_container(self):
        self.setenv(**self.aws.container_environment(self.role))
        return {}

    def default_instance_role(self):
        self.instance_role()
        return {}


STATED = [
    Home.keys,
    Home.temporary_keys,
    Home.instance_role,
    Home.profile_keys,
    Home.profile_role,
    Home.process,
    Home.web_identity,
    Home.sso,
    Home.legacy_sso,
]
DEFAULT = [
    Home.default_variables,
    Home.default_profile,
    Home.default_web_identity,
    Home.default_container,
    Home.default_instance_role,
]


@pytest.fixture
def aws(aws_sandbox):
    return aws_sandbox


@pytest.fixture
def home(aws, tmp_path, monkeypatch):
    monkeypatch.setattr(getpass, "getpass", lambda *_: pytest.fail("Something prompted."))
    return Home(aws, tmp_path, monkeypatch)


def refusal(aws, **settings):
    with pytest.raises(IdentityError) as caught:
        lands(aws, account(**settings))
    assert not aws.calls(service="ec2")
    return str(caught.value)


@pytest.mark.parametrize("source", STATED + DEFAULT)
def test_a_source_signs_alone_and_starts_a_chain_and_logs_no_secret(aws, home, source, caplog):
    caplog.set_level(logging.DEBUG)
    settings = source(home)

    assert lands(aws, account(**settings)).account == HUB
    assert (
        lands(aws, account(**settings, role_arn=aws.add_role(PROD, trusts=[HUB]))).account == PROD
    )

    assert "DescribeInstances" in caplog.text
    assert not [secret for secret in (*aws.secrets(), "bearer") if secret in caplog.text]


@pytest.mark.parametrize("source", STATED)
def test_a_stated_source_beats_everything_in_the_environment(aws, home, source):
    other = aws.add_role(STAGE)
    (home.folder / "other").write_text(aws.issue_token("web-identity", other))
    home.section("default", **home.key_pair(STAGE))
    home.setenv(
        **{name.upper(): value for name, value in home.key_pair(STAGE).items()},
        **aws.container_environment(other),
        AWS_SESSION_TOKEN="stale",
        AWS_PROFILE="gone",
        AWS_ROLE_ARN=other,
        AWS_WEB_IDENTITY_TOKEN_FILE=home.folder / "other",
        AWS_DEFAULT_REGION="eu-north-1",
        AWS_REGION="eu-north-1",
        AWS_EC2_METADATA_DISABLED="true",
    )

    call = lands(aws, account(**source(home)))

    assert (call.account, call.region) == (HUB, "us-east-1")


@pytest.mark.parametrize(
    "source", [Home.instance_role, Home.profile_role, Home.web_identity, Home.default_container]
)
def test_a_source_that_aws_calls_expired_is_renewed(aws, home, source):
    subject = account(**source(home))
    lands(aws, subject)
    aws.expire_sessions()

    assert lands(aws, subject).account == HUB
    assert [call.outcome for call in aws.calls(service="ec2")] == ["ok", "RequestExpired", "ok"]


def test_an_sso_session_is_kept_until_near_its_end(aws, home, monkeypatch):
    subject = account(**home.sso())
    for seconds, fetches in ((0, 1), (3000, 1), (400, 2)):
        pass_time(monkeypatch, seconds)
        lands(aws, subject)
        assert len(aws.calls("GetRoleCredentials")) == fetches


def test_a_process_with_a_short_session_is_not_run_for_every_call(aws, home):
    output = process_output(aws.add_user(HUB), Expiration=timestamp(time.time() + 800))
    runs = home.folder / "runs"
    subject = account(**home.process(f"open({str(runs)!r}, 'a').write('x'); print({output!r})"))

    lands(aws, subject)
    runs.unlink()

    assert [lands(aws, subject).account for _ in range(3)] == [HUB] * 3
    assert not runs.exists()


def test_rotated_keys_in_a_profile_are_read_again(aws, home):
    home.section("ops", "keys", aws_access_key_id="AKIAOLD", aws_secret_access_key="old")
    subject = account(aws_profile="ops")
    with pytest.raises(AwsError, match="AuthFailure"):
        lands(aws, subject)
    (home.folder / "keys").unlink()
    home.profile_keys()

    assert lands(aws, subject).account == HUB


@pytest.mark.parametrize("aws_says_so", [False, True])
def test_the_guard_checks_a_source_that_renews_into_another_account(aws, monkeypatch, aws_says_so):
    subject = account(**INSTANCE_ROLE, allowed_account_ids=[aws.master_account])
    lands(aws, subject)
    aws.instance_role = aws.add_role(DEV)
    if aws_says_so:
        aws.expire_sessions()
    else:
        pass_time(monkeypatch, 6 * 3600 - 60)

    with pytest.raises(IdentityError, match=f"reaches account {DEV}"):
        lands(aws, subject)
    assert not aws.calls(service="ec2", account=DEV)


def test_the_instance_role_is_not_asked_for_through_a_proxy(aws, home):
    home.setenv(http_proxy="http://127.0.0.1:9", no_proxy="", NO_PROXY="")

    assert account(**INSTANCE_ROLE).keys().token in aws.secrets()


def test_no_other_source_asks_for_the_machines_role_through_a_proxy(
    aws, home, monkeypatch, tmp_path
):
    role = aws.add_role(PROD)
    (tmp_path / "config").write_text(
        f"[profile ops]\nrole_arn = {role}\ncredential_source = Ec2InstanceMetadata\n"
    )
    home.setenv(AWS_CONFIG_FILE=str(tmp_path / "config"))
    sent, send = [], botocore.httpsession.URLLib3Session.send

    def direct(session, request):
        if "AWS4" not in str(request.headers.get("Authorization")):
            sent.append(session._proxy_config.proxy_url_for(request.url))
        return send(botocore.httpsession.URLLib3Session(), request)

    monkeypatch.setattr(botocore.httpsession.URLLib3Session, "send", direct)
    home.setenv(http_proxy="http://127.0.0.1:9", no_proxy="", NO_PROXY="")

    assert ":assumed-role/salt-master/" in account().arn()
    assert f"{PROD}:assumed-role/salt/" in account(aws_profile="ops").arn()
    home.setenv(**aws.container_environment(role))
    assert account().arn().endswith("/task")
    assert set(sent) == {None}


def test_a_missing_instance_role_is_reported_as_that(aws, home):
    aws.instance_role = None
    home.default_variables()

    said = refusal(aws, **INSTANCE_ROLE, role_arn=aws.add_role(PROD))

    assert f"no instance role was found at {aws.url}" in said
    assert not aws.calls()


def test_an_empty_default_chain_says_where_it_looked(aws, home):
    aws.instance_role = None

    assert "nothing was found in the environment" in refusal(aws)


def test_a_profile_without_credentials_does_not_fall_back(aws, home):
    home.default_variables()
    home.default_container()

    assert "holds no credentials" in refusal(aws, **home.profile(region="eu-west-1"))


def test_a_missing_profile_is_named(aws, home):
    said = refusal(aws, aws_profile="gone")

    assert "aws_profile gone" in said and "AWS_CONFIG_FILE" in said


@pytest.mark.parametrize("source", [Home.sso, Home.legacy_sso])
@pytest.mark.parametrize(
    "login", [{"seconds": -60, "token": "ended"}, {"token": "revoked"}], ids=str
)
def test_an_ended_sso_login_says_to_sign_in(aws, home, source, login):
    assert "aws sso login" in refusal(aws, **source(home, **login))


def test_a_bad_web_identity_token_is_explained(aws, home):
    said = refusal(aws, **home.web_identity("forged"))

    assert "InvalidIdentityToken" in said and "token is current" in said


def test_a_refused_container_does_not_fall_back_to_the_instance_role(aws, home):
    home.default_container()
    home.setenv(AWS_CONTAINER_AUTHORIZATION_TOKEN="wrong")

    assert "container-role" in refusal(aws)


@pytest.mark.parametrize("named", ["by the provider", "by AWS_PROFILE", "as a source_profile"])
def test_a_profile_that_needs_mfa_is_refused_without_a_prompt(aws, home, named):
    settings = home.profile_role(mfa_serial=f"arn:aws:iam::{HUB}:mfa/me")
    if named == "by AWS_PROFILE":
        home.setenv(AWS_PROFILE=settings.pop("aws_profile"))
    elif named == "as a source_profile":
        home.section("profile outer", role_arn=aws.add_role(PROD), source_profile="ops")
        settings = {"aws_profile": "outer"}

    assert "profile ops has mfa_serial" in refusal(aws, **settings)
    assert not aws.calls()


@pytest.mark.parametrize(
    ("source", "said"),
    [("import sys; sys.exit('vault is locked')", "vault is locked"), ("print('hi')", "its JSON")],
)
def test_a_failing_process_is_explained_and_run_once_for_all_providers(aws, home, source, said):
    runs = home.folder / "runs"
    settings = home.process(f"open({str(runs)!r}, 'a').write('x')\n{source}")
    subjects = [account(alias=f"p{number}", **settings) for number in range(6)]

    failures = fanout.run(lambda subject: lands(aws, subject), subjects, 3)

    assert runs.read_text() == "x"
    for number, failure in enumerate(failures):
        assert str(failure).startswith(f"Provider 'p{number}' ") and said in str(failure)


def test_a_process_that_is_missing_is_named(aws, home):
    said = refusal(aws, **home.profile(credential_process=home.folder / "absent"))

    assert "credential_process did not start" in said and "absent" in said


def test_a_process_that_hangs_is_ended_with_its_children():
    waits = "print(_detach.run(['sh', '-c', 'sleep 600 & wait'], 0.2))"
    command = [sys.executable, "-c", f"import _detach; {waits}"]

    # The output ends only when every holder of the pipe has.
    output = subprocess.check_output(command, cwd=identity.__path__[0], text=True, timeout=60)

    assert "gave no answer in 0.2 s" in output


def test_temporary_keys_need_their_token(aws, home):
    settings = home.temporary_keys()
    del settings["token"]

    with pytest.raises(AwsError, match=r"AuthFailure.*credentials are valid"):
        lands(aws, account(**settings))


def rename(monkeypatch, kind, *names):
    """Has each new object of one of botocore's classes keep these attributes under other names."""
    module = ast.parse(inspect.getsource(kind))
    for node in ast.walk(module):
        if isinstance(node, ast.Attribute) and node.attr in names:
            node.attr += "_renamed"
    namespace = dict(vars(sys.modules[kind.__module__]))
    exec(compile(module, "<renamed>", "exec"), namespace)
    for name, member in vars(namespace[kind.__name__]).items():
        if inspect.isfunction(member) and "__class__" not in member.__code__.co_freevars:
            monkeypatch.setattr(kind, name, member)


@pytest.mark.parametrize("private", ["_timeout", "_session", "_role_fetcher"])
def test_a_botocore_with_other_private_names_works_and_never_asks_a_proxy(
    aws, home, monkeypatch, private
):
    rename(monkeypatch, botocore.utils.IMDSFetcher, private)
    rename(monkeypatch, botocore.utils.InstanceMetadataFetcher, private)
    rename(monkeypatch, botocore.credentials.InstanceMetadataProvider, private)
    source, connection = Source(DEFAULT_CHAIN), Connection()

    assert sources.load(source, "us-east-1", connection).keys.token in aws.secrets()

    home.setenv(http_proxy="http://127.0.0.1:9", no_proxy="", NO_PROXY="")
    if private == "_timeout":
        assert sources.load(source, "us-east-1", connection).keys.token in aws.secrets()
    else:
        with pytest.raises(IdentityError, match="no_proxy"):
            sources.load(source, "us-east-1", connection)
    home.setenv(AWS_ACCESS_KEY_ID="id", AWS_SECRET_ACCESS_KEY="key")
    assert sources.load(source, "us-east-1", connection).keys[:2] == ("id", "key")


@pytest.mark.parametrize("life", [90, 3600, 43200])
def test_a_sources_expiry_is_read_through_botocores_public_names(monkeypatch, life):
    expires = int(time.time()) + life
    held = {
        "access_key": "id",
        "secret_key": "key",
        "token": "t",
        "expiry_time": timestamp(expires),
    }
    real = botocore.credentials.RefreshableCredentials.create_from_metadata(held, lambda: held, "")
    public = {name: getattr(real, name) for name in dir(real) if not name.startswith("_")}
    monkeypatch.setattr(sources, "_instance_role", lambda: types.SimpleNamespace(**public))

    found = sources.load(Source(METADATA), "us-east-1", Connection())

    assert found.expires == pytest.approx(expires, abs=1)
