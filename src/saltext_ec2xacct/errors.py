"""Private. Failures whose message is meant for the operator."""


class Failure(Exception):
    """Something went wrong, and the message says what to do about it."""


class ConfigError(Failure):
    """A setting or an argument is wrong."""


class AwsError(Failure):
    """AWS refused a call, or never answered it."""

    def __init__(self, message: str, code: str = "", *, uncertain: bool = False) -> None:
        super().__init__(message)
        self.code = code
        #: Whether the call may have taken effect all the same.
        self.uncertain = uncertain

    @property
    def denied(self) -> bool:
        """Whether IAM forbids this one action."""
        return self.code in ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException")

    @property
    def not_found(self) -> bool:
        return self.code.endswith(".NotFound")


class IdentityError(Failure):
    """There are no credentials for the provider's account, so nothing was sent to it."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


#: The code of a call that got no answer.
UNREACHABLE = "Unreachable"


def code_of(error: BaseException) -> str:
    return str(getattr(error, "code", ""))
