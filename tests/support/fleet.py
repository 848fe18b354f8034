"""Three accounts, each reached by a role from the master's instance role."""

DEV, STAGE, PROD = "111111111111", "222222222222", "333333333333"
ACCOUNTS = {"dev": DEV, "stage": STAGE, "prod": PROD}
INSTANCE_ROLE = {"id": "use-instance-role-credentials", "key": "use-instance-role-credentials"}


class Fleet:
    """Providers dev, stage and prod, each with a profile named ALIAS-web."""

    def __init__(self, salt):
        self.salt, self.aws = salt, salt.aws
        self.providers, self.profiles = {}, {}
        for alias, account in ACCOUNTS.items():
            self.provider(alias, role_arn=self.aws.add_role(account))
            self.profile(f"{alias}-web", provider=alias)

    def provider(self, alias, **settings):
        """Adds a provider, or changes one."""
        self.providers.setdefault(alias, {"driver": "ec2", **INSTANCE_ROLE}).update(settings)
        self.salt.providers(self.providers)

    def profile(self, name, /, **settings):
        """Adds a profile, or changes one."""
        usual = {"provider": "dev", "image": self.aws.image, "size": "t3.micro"}
        self.profiles.setdefault(name, usual).update(settings)
        self.salt.profiles(self.profiles)

    def map(self, content):
        return self.salt.write("test.map", content)

    def cloud(self, *args, exits=0, env=None):
        """Runs salt-cloud, and checks its exit status and that it printed no traceback."""
        result = self.salt.cloud(*args, env=env)
        assert "Traceback" not in result.output, result.output
        assert result.returncode == exits, result.output
        return result

    def client(self):
        """Salt's CloudClient in this process: the real loader, without a command's start-up."""
        import salt.cloud

        return salt.cloud.CloudClient(str(self.salt.config_dir / "cloud"))

    def live(self):
        """The account and name of each live instance."""
        return sorted((one.account, one.name or "") for one in self.aws.instances())

    def accounts_called(self, action=None):
        return {call.account for call in self.aws.calls(action, service="ec2")}

    def writes(self):
        calls = self.aws.calls(service="ec2")
        return [call for call in calls if not call.action.startswith(("Describe", "Get"))]
