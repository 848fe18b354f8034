"""Runs the functions of Salt's ``cloud`` runner and module as jobs: with ``test``, and a status."""

import atexit
import contextlib
import inspect
import logging
import os
import sys
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from types import FunctionType
from types import ModuleType
from typing import Any

import salt.utils.args

from saltext_ec2xacct import spelling
from saltext_ec2xacct.config import typed
from saltext_ec2xacct.errors import ConfigError
from saltext_ec2xacct.errors import as_salt_error
from saltext_ec2xacct.runtime import interrupts
from saltext_ec2xacct.saltcore import jobs
from saltext_ec2xacct.saltcore.jobs import Job

#: A loaded module's globals.
Namespace = dict[str, Any]

Arguments = Mapping[str, object]

_TAGGING = ("set_tags", "del_tags")
_AIMING = ("name", "instance_id", "resource_id", "location", "test")
_NAMES = ("name", "names", "instance", "instances")
#: The arguments that seem to narrow or aim a function, and that core silently ignores.
_IGNORED = {
    "map_run": ("names", "instance", "instances", "provider", "role_arn", "destroy"),
    "profile": ("provider", "role_arn"),
}


def borrowed(core: ModuleType, dunders: Mapping[str, object]) -> Namespace:
    """Give a copy of one of Salt's own modules, which ours hides, with the loader's dunders."""
    namespace = vars(core) | {
        k: v for k, v in dunders.items() if k.startswith("__") and k not in vars(core)
    }
    for name, function in vars(core).items():
        if isinstance(function, FunctionType) and function.__module__ == core.__name__:
            namespace[name] = FunctionType(
                function.__code__, namespace, name, function.__defaults__
            )
    return namespace


def exported(
    core: ModuleType, dunders: Namespace, call: Callable[..., object], with_test: bool = False
) -> Namespace:
    """Give a function for the loader for each of ``core``'s, which runs ``call(name, ...)``."""

    def stand_in(original: FunctionType) -> Callable[..., object]:
        def function(*args: object, **kwargs: object) -> object:
            return call(original.__name__, *args, **kwargs)

        signature = inspect.signature(original)
        parameters = list(signature.parameters.values())
        if with_test and not any(p.kind is p.VAR_KEYWORD for p in parameters):
            parameters.append(
                inspect.Parameter("test", inspect.Parameter.KEYWORD_ONLY, default=None)
            )
        # Salt puts a state's dunders into the globals of the function that it calls.
        own = FunctionType(
            function.__code__, dunders, original.__name__, None, function.__closure__
        )
        own.__doc__, own.__module__ = original.__doc__, dunders["__name__"]
        vars(own)["__signature__"] = signature.replace(parameters=parameters)
        return own

    return {
        name: stand_in(function)
        for name, function in vars(core).items()
        if isinstance(function, FunctionType)
        and function.__module__ == core.__name__
        and not name.startswith("_")
    }


def pillar_providers(dunders: Namespace) -> Mapping[str, Mapping[str, object]]:
    return dict((dunders.get("__pillar__") or {}).get("cloud", {}).get("providers", {}))


def _require_hooks() -> None:
    """Install the wrappers that honour ``test``. With no ec2 provider, no driver does so."""
    from saltext_ec2xacct.saltcore import compatibility
    from saltext_ec2xacct.saltcore import hooks

    hooks.install()
    compatibility.require()


@contextlib.contextmanager
def job(dunders: Namespace, test: object = None, opts: object = None) -> Iterator[Job]:
    """Run a runner's or a module's function as a job, unless it is part of a state's."""
    rehearsal = jobs.is_test(test) or (isinstance(opts, dict) and jobs.is_test(opts.get("test")))
    if rehearsal:
        _require_hooks()
    if str(dunders["__opts__"].get("fun")).startswith("cloud."):  # As in salt-run and salt-call.
        from saltext_ec2xacct.saltcore import terminal

        terminal.hide_no_deploy()
    if (enclosing := jobs.enclosing()) and not rehearsal:
        yield enclosing
        return
    with jobs.running(Job(rehearsal, pillar_providers=pillar_providers(dunders))) as own:
        yield own
    if own.failed:
        dunders["__context__"]["retcode"] = 1


def run_runner_function(
    dunders: Namespace,
    name: str,
    call: Callable[[Any, dict[str, object]], object],
    opts: object = None,
    given: Mapping[str, object] | None = None,
    kwargs: Mapping[str, object] | None = None,
) -> object:
    """Run ``call(client, arguments)`` as a job, whose failure is the exit status of salt-run."""
    import salt.cloud

    path = os.path.join(os.path.dirname(dunders["__opts__"]["conf_file"]), "cloud")
    dunders["__context__"]["retcode"] = 0  # A reactor keeps one context for all its jobs.
    with job(dunders, (kwargs or {}).get("test"), opts) as own:
        try:
            with interrupts.caught():
                arguments = _runner_arguments(dunders["__opts__"], name, given or {}, kwargs or {})
                client = salt.cloud.CloudClient(path)
                client.opts.update(opts if isinstance(opts, dict) else {})
                result = call(client, arguments)
        except ConfigError as error:
            own.failed, result = True, {"Error": str(error)}
        except interrupts.Interrupted:
            so_far = {r.label: {"status": r.status, "id": r.instance_id} for r in own.results}
            own.failed, result = True, {**so_far, "Error": "Interrupted."}
    if own.failed and str(dunders["__opts__"].get("fun")).startswith("cloud."):
        atexit.register(_exit_1)  # salt-run takes its status from a key that this result lacks.
    return result


def _exit_1() -> None:
    logging.shutdown()
    sys.stdout.flush()
    os._exit(1)


def create(client: Any, provider: object, names: object, kwargs: Mapping[str, object]) -> object:
    """Run ``cloud.create``. Core checks each name only as it gets there, so rehearse several."""
    own, alias = jobs.enclosing() or Job(), str(provider).removesuffix(":ec2")
    drivers = client.opts["providers"].get(alias)
    if not drivers:
        own.fail(f"There is no provider {alias!r}. salt-cloud --list-providers shows them.")
        return False
    several = len(names) > 1 if isinstance(names, list | tuple) else "," in str(names)
    if several and not own.test and next(iter(drivers)) == "ec2":
        _require_hooks()
        with jobs.running(Job(test=True, pillar_providers=own.pillar_providers)):
            client.create(alias, names, **kwargs)
        own.several = True
    return client.create(alias, names, **kwargs)


def run_module_function(
    core: ModuleType, dunders: Namespace, name: str, /, *args: object, **kwargs: object
) -> object:
    """Run a function of Salt's ``cloud`` module as a job."""
    module, asked = borrowed(core, dunders), dict(kwargs)
    test = kwargs.pop("test", None)
    given = inspect.signature(module[name]).bind(*args, **kwargs).arguments
    with as_salt_error():  # Salt's own idiom for no rehearsal is test=None.
        _check_arguments(name, given, asked | {"test": False if test is None else test})
        if name == "action" and given.get("fun") in _TAGGING:
            kwargs |= _typed_tags(dunders["__opts__"], given, given.get("kwargs", {}))
    with job(dunders, test, kwargs.get("opts")) as own:
        if name == "create":
            client = module["_get_client"]()
            client.opts.update(given.get("opts") or {})
            result = create(client, given["provider"], given["names"], given.get("kwargs", {}))
        else:
            result = module[name](*args, **kwargs)
        # None or False is Salt's only sign of an unknown provider, or of arguments that do not fit.
        own.failed |= result in (None, False) and name.startswith(("action", "volume_"))
    failed = {one.label for one in own.results if one.verdict}
    return _flagged(result, failed) if failed else result


def _flagged(result: object, failed: set[str]) -> object:
    """Put ``result: False`` in each failed host's entry, which is what ``module.run`` looks for."""
    if not isinstance(result, dict):
        return result
    return {
        key: value | {"result": False}
        if str(key) in failed and isinstance(value, dict)
        else _flagged(value, failed)
        for key, value in result.items()
    }


def _runner_arguments(
    opts: Mapping[str, Any], function: str, given: Arguments, kwargs: Arguments
) -> dict[str, object]:
    """Give a runner's arguments, less ``test`` and what the publisher adds."""
    kwargs = salt.utils.args.clean_kwargs(**kwargs)
    every = {**given, **kwargs}
    # Only names and tags are kept as typed. Other arguments are settings, which are YAML.
    tagging = function == "action" and given.get("func") in _TAGGING
    texts = [key for key in every if key in _NAMES or tagging]
    as_typed = typed.with_text(opts, f"cloud.{function}", every)
    every |= {key: as_typed[key] for key in texts}
    if tagging:
        every |= _typed_tags(opts, given, kwargs)
    _check_arguments(function, every, kwargs)
    return {key: value for key, value in every.items() if key != "test"}


def _typed_tags(opts: Mapping[str, Any], given: Arguments, kwargs: Arguments) -> dict[str, object]:
    """Give the tags of ``cloud.action`` as typed. What aims or rehearses it is left as it is."""
    tags = [key for key in kwargs if key not in given and key not in _AIMING]
    return typed.as_tags(opts, "cloud.action", {**given, **kwargs}, tags)


def _check_arguments(function: str, given: Arguments, kwargs: Arguments) -> None:
    """Refuse arguments with which the ``cloud`` runner or module would do more than was typed.

    ``given`` has the call's parameters, and ``kwargs`` what was passed by name.
    """
    where, every = f"cloud.{function}", {**given, **kwargs}
    typed.refuse_numbers(where, {key: every.get(key) for key in _NAMES})
    needed = {key: kwargs[key] for key in ("test", "location", "instance_id") if key in kwargs}
    if function != "action":  # There location and instance_id are settings, which null unsets.
        needed = {key: value for key, value in needed.items() if key == "test"}
    if function in ("create", "destroy"):
        needed |= {key: given[key] for key in ("names", "instances") if key in given}
    typed.refuse_empty(where, needed)
    for key in kwargs:
        letters = spelling.squash(key)
        if key != "test" and (letters == "dryrun" or sorted(letters) == sorted("test")):
            raise ConfigError(f"{where} has no argument {key!r}. To rehearse, write test=True.")
        if key in _IGNORED.get(function, ()) and kwargs[key]:
            raise ConfigError(
                f"{where} has no argument {key!r}, and would go on without it. Nothing was done."
            )
