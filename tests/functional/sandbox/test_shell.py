"""ec2xacct-sandbox shell, with what a user would type on its stdin."""

import os
import pathlib
import re
import shutil

import pytest

from tests.support.sandbox_command import calls
from tests.support.sandbox_command import sandbox

PAGE = pathlib.Path(__file__).parents[3] / "docs" / "organisation.md"
LATE_PROVIDER = """
cat > cloud.providers.d/late.conf <<END
late:
  driver: ec2
  id: AKIAEXAMPLEEXAMPLE00
  key: not-a-real-secret
  role_arn: arn:aws:iam::444444444444:role/ops
END
echo 'late-web: {provider: late, image: al2023-*, size: t3.micro, deploy_method: userdata}' \\
    > cloud.profiles.d/late.conf
"""


@pytest.fixture
def aws_cli():
    if not shutil.which("aws"):
        assert not os.environ.get("CI"), "CI needs the AWS CLI."
        pytest.skip("There is no AWS CLI. Install awscli.")


def shell(script, *args):
    return sandbox("shell", *args, stdin=f"set -e\n{script}")


def typed(page):
    """The page's files and commands, as a script that writes the one and runs the other."""
    script = ""
    for caption, block in re.findall(r"```.*?\n(?::caption: (\S+)\n)?(.*?)```", page, re.DOTALL):
        if caption:
            script += f"cat > {caption.removeprefix('/etc/salt/')} <<'END'\n{block}END\n"
        elif block.startswith("$ "):
            script += "".join(re.findall(r"^\$ ((?:.*\\\n)*.*\n)", block, re.MULTILINE))
        elif block.startswith(("salt-", "aws ")):
            script += block
    return script


@pytest.mark.slow
def test_the_page_on_several_masters_prints_what_it_shows():
    page = PAGE.with_name("masters.md").read_text()
    shown = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))

    result = shell(f"{typed(page)}\nssh salt2 'ls ../pki/minions_rejected'\n! ssh 127.0.0.1 true")

    assert result.returncode == 0, result.output
    printed = [line for line in shown.splitlines() if not line.startswith("$ ")]
    assert result.stdout.splitlines() == [*printed, "app2"]
    assert "the only ssh here" in result.stderr
    assert calls(result)["s3:PutObject"].keys() == {"444444444444"}


def test_the_example_lasts_from_one_command_to_the_next_and_takes_new_providers(tmp_path):
    (tmp_path / "bashrc").write_text("echo start-up file was read")
    script = f"""
        pwd
        salt-cloud -y -p prod-web web1 >/dev/null
        salt-call --out=json cloud.query | grep -c '"web1": {{'
        {LATE_PROVIDER}
        salt-cloud -y -p late-web web2 >/dev/null
        ls ../pki/minions
        salt-ssh --version
        exit 7
    """

    result = sandbox("shell", stdin=script, env={"BASH_ENV": str(tmp_path / "bashrc")})

    folder, found, accepted = result.stdout.splitlines()
    assert (result.returncode, found, accepted) == (7, "1", "web2"), result.stderr
    assert calls(result)["ec2:RunInstances"] == {"333333333333": 1, "444444444444": 1}
    assert "Error: no salt-ssh here: the sandbox's hosts" in result.stderr
    assert not os.path.exists(folder)


@pytest.mark.slow
def test_the_organisation_page_is_rehearsed_as_it_is_printed(aws_cli):
    script = typed(PAGE.read_text().partition("\n## When one master")[0])
    # Only a redirection to an absolute path would act on this machine.
    assert not re.search(r"> */", script)
    names = "--query 'Reservations[].Instances[].Tags[?Key==`Name`].Value' --output text"

    result = shell(f"{script}\naws --profile shop-test ec2 describe-instances {names}", "--empty")

    assert result.returncode == 0, result.output
    table = calls(result)
    assert table["cloudformation:CreateStackInstances"] == {"999999999999": 1}
    assert table["ec2:RunInstances"].keys() == {"222222222222", "333333333333"}
    assert result.stdout.endswith("\ntest1\n")


def test_a_users_own_configuration_is_copied_with_its_maps_and_left_untouched(tmp_path):
    files = {
        "cloud": f"root_dir: {tmp_path}",
        "cloud.providers": "shop: {driver: ec2, role_arn: 'arn:aws:iam::777777777777:role/ops'}",
        "cloud.profiles": "web: {provider: shop, image: ami-0aaaaaaaaaaaaaaaa, size: t3.micro}",
        "cloud.maps.d/web.map": "web: [web1]",
    }
    (tmp_path / "cloud.maps.d").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = sorted(tmp_path.rglob("*"))

    result = shell(
        f"""
        salt-cloud -y -m /etc/salt/cloud.maps.d/web.map >/dev/null
        salt-cloud -c {tmp_path} -Q
        """,
        *("-c", tmp_path),
    )

    assert result.returncode == 1
    assert f"-c {tmp_path} would act outside the sandbox" in result.stderr
    assert calls(result)["ec2:RunInstances"] == {"777777777777": 1}
    assert sorted(tmp_path.rglob("*")) == before
