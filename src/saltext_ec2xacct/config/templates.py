"""Reports a template that does not render without quoting it, since it may hold secrets."""

import contextlib
import contextvars
import logging
import re
from collections.abc import Iterator

from saltext_ec2xacct.config import yaml_faults
from saltext_ec2xacct.errors import ConfigError

_rendering = contextvars.ContextVar("ec2xacct_rendering", default=False)
# Salt logs the lines around a fault, and at the debug level the whole text.
for _name in ("salt.template", "salt.utils.templates"):
    logging.getLogger(_name).addFilter(lambda _record: not _rendering.get())


@contextlib.contextmanager
def unquoted(subject: str, yaml_text: str = "") -> Iterator[None]:
    """Turn a failure to render into an error that gives the line's number and the reason."""
    token = _rendering.set(True)
    try:
        yield
    except UnicodeError:
        raise ConfigError(f"{subject} is not UTF-8 text. Save it as UTF-8.") from None
    except Exception as error:  # A renderer may raise anything.
        if in_yaml := yaml_faults.describe(getattr(error, "error", None)):
            raise ConfigError(f"{subject} is not valid YAML once rendered{in_yaml}.") from None
        line = getattr(error, "line_num", None)
        if stray := yaml_faults.stray_character(yaml_text, line or 0):
            raise ConfigError(f"{subject} is not valid YAML{stray}.") from None
        place = f" at line {line}" if line else ""
        raise ConfigError(f"{subject} cannot be rendered{place}: {_reason(error)}") from None
    finally:
        _rendering.reset(token)


def _reason(error: Exception) -> str:
    lines = str(getattr(error, "error", error)).strip().splitlines() or [type(error).__name__]
    # Some renderers give a whole traceback, whose last line is the reason.
    reason = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    if not re.search("is undefined|has no attribute|No (filter|test) named|conflicting ID", reason):
        # Those quote a name. Others quote the text at the fault, or a value.
        reason = re.sub(r"""(['"])[^\s'"]{2}.*?[^\s'"]\1(?!\w)""", "'...'", reason)
    return f"{reason.rstrip('.')}."
