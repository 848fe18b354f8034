"""Checks that a launch's host could be deployed without SSH. Changes nothing."""

from collections.abc import Collection
from collections.abc import Iterator

from saltext_ec2xacct.deploy.deploy_settings import Method
from saltext_ec2xacct.ec2 import boot
from saltext_ec2xacct.ec2 import instances
from saltext_ec2xacct.ec2.lookups import Lookups
from saltext_ec2xacct.ec2.spec import Spec
from saltext_ec2xacct.errors import AwsError
from saltext_ec2xacct.identity.account import Account
from saltext_ec2xacct.onboarding.checks import FAIL
from saltext_ec2xacct.onboarding.checks import PASS
from saltext_ec2xacct.onboarding.checks import UNKNOWN
from saltext_ec2xacct.onboarding.checks import WARN
from saltext_ec2xacct.onboarding.checks import Checks


def run(checks: Checks, account: Account, spec: Spec, methods: Collection[Method]) -> None:
    """Add the ``deploy`` check, unless the launch has failed its own."""
    if not methods or checks.failed:
        return
    try:
        findings = list(_findings(account, spec, methods))
    except AwsError as error:
        findings = [(UNKNOWN if error.denied else FAIL, str(error))]
    for result, detail in findings or [(PASS, "")]:
        checks.add("deploy", result, detail)


def _findings(
    account: Account, spec: Spec, methods: Collection[Method]
) -> Iterator[tuple[str, str]]:
    if spec.adopt:
        instance = instances.get(account, spec.adopt)
        windows, sizes = instance.text("platform") == "windows", [instance.size]
        has_profile = bool(instance.text("iamInstanceProfile/arn"))
    else:
        template = boot.template(account, spec.option("LaunchTemplate"))
        windows = bool(boot.windows_image(Lookups(account), spec))
        sizes = spec.sizes or [template.size]
        has_profile = bool(spec.option("IamInstanceProfile")) or template.has_profile
    if windows:
        yield FAIL, "It is Windows, which needs deploy_method: ssh with win_installer."
    on_console = sizes if "userdata" in methods else []
    for size in (size for size in on_console if size and boot.is_xen(account, size)):
        yield (
            WARN,
            f"{size} is not built on Nitro, so its key can take 20 minutes to show on the console. "
            "Use a later type, or deploy_method: ssm.",
        )
    if "ssm" in methods and not has_profile:
        yield (
            WARN,
            "With no iam_profile, the SSM agent registers only where Default Host Management is "
            "on. Give one whose role has AmazonSSMManagedInstanceCore.",
        )
