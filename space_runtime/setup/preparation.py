"""Finds, fetches or builds all that a node needs."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

from space_runtime.host.identity import Identity, detect
from space_runtime.setup import machine, microvm, template, wheels
from space_runtime.setup.apt import Apt
from space_runtime.setup.bundle import STORE, Bundle, damaged
from space_runtime.setup.cache import Progress, private_folder, require_own, setup_lock
from space_runtime.setup.helpers import BWRAP, RUNSC, Helper
from space_runtime.setup.kit import Kit, Problem, SetupError
from space_runtime.setup.recipe import USE_A_TARBALL, Built, Recipe
from space_runtime.setup.setbacks import remembering
from space_runtime.store import Files, Store, StoreError, Vault, open_store

_CHECK_CACHE = "Free some space, or set SPACE_CACHE_DIR to a folder of your own on a local disk."


def prepare(
    cache: Path,
    store: Store | None,
    progress: Progress,
    previous: Kit | None = None,
    *,
    retry: bool = False,
    trees: bool = True,
) -> Kit:
    """What this machine lacks is listed in the kit's `problems`, and never raised.

    The trees end up in the cache's own store, and in `store` if there is one. `previous` is the kit that
    `store` had last time: its trees spare a build after the cache was deleted, and serve if a build fails.
    With `retry`, steps that failed lately are tried again. A node that has joined a portal needs no `trees`.
    """
    cache = cache.absolute()
    try:
        machine.require_linux()
        require_own(cache)
        setup = _Preparation(cache, progress, retry)
    except OSError as error:
        return Kit(cache, problems=[Problem(f"The cache can't be used: {error}", _CHECK_CACHE)])
    except SetupError as error:
        return Kit(cache, problems=[error.problem])
    kit = Kit(
        cache, None, None, setup.helper(RUNSC), setup.helper(BWRAP), setup.problems, microvm=setup.microvm()
    )
    if not trees:
        return kit
    recipe, built = None, None
    if previous and previous.template and previous.interpreter and store:
        kept = Built(previous.template, previous.interpreter)
        if _holds(store.public_vault(), kept):
            recipe, built = previous.recipe, kept
    with setup.noting("The base template could not be made."):
        identity = detect()
        wanted = Recipe.wanted(identity, setup.bundle)
        made = setup.cached(wanted)
        if made or wanted.name != recipe:
            made = made or setup.build(wanted, identity)
            if store:
                store.import_public(open_store(cache / "store"))
            recipe, built = wanted.name, made
    if not built:
        return kit
    return replace(kit, template=built.template, interpreter=built.interpreter, recipe=recipe)


def _holds(vault: Vault, built: Built) -> bool:
    try:
        for tree in (built.template, built.interpreter):
            Files(vault, None, vault, tree).stat("/bin")
    except StoreError:
        return False
    return True


class _Preparation:
    def __init__(self, cache: Path, progress: Progress, retry: bool) -> None:
        self.cache = cache
        self.progress = progress
        self.retry = retry
        self.bundle = Bundle.find()
        self.problems: list[Problem] = []

    @contextmanager
    def noting(self, headline: str, alternative: str = "") -> Iterator[None]:
        try:
            yield
        except SetupError as error:
            fix = " Or: ".join(filter(None, [error.problem.fix, alternative]))
            self.problems.append(Problem(f"{headline} {error.problem.what}", fix))
        except (OSError, StoreError) as error:
            self.problems.append(Problem(f"{headline} {error}", _CHECK_CACHE))

    def helper(self, helper: Helper) -> list[Path]:
        """One on PATH may fail the node's probe, so the cache gets its own as well."""
        if self.bundle:
            return self._bundled_helper(helper, self.bundle)
        if not helper.in_cache(self.cache):
            known = len(self.problems)
            with self.noting(f"{helper.program} could not be fetched.", helper.by_hand), self._lock():
                if not helper.in_cache(self.cache):
                    with remembering(self.cache, helper.package, retry=self.retry):
                        helper.fetch(self.cache, self._apt)
            if helper.on_path():
                del self.problems[known:]
        return helper.on_path() + helper.in_cache(self.cache)

    def microvm(self) -> Path | None:
        if not microvm.is_wanted(os.environ):
            return None
        if not (folder := microvm.folder_in(self.cache)).exists():
            with self.noting("QEMU and a kernel for microVMs could not be fetched."), self._lock():
                if not folder.exists():
                    with remembering(self.cache, "microvm", retry=self.retry):
                        microvm.fetch(folder, self._apt, self.progress)
        return folder if folder.exists() else None

    def _bundled_helper(self, helper: Helper, bundle: Bundle) -> list[Path]:
        found, known = helper.on_path(), len(self.problems)
        with self.noting(f"{helper.program} is missing.", helper.by_hand):
            found.append(helper.from_bundle(self.cache, bundle, self.progress))
        if found:
            del self.problems[known:]
        return found

    def cached(self, recipe: Recipe) -> Built | None:
        built = recipe.recorded(self.cache)
        return built if built and _holds(open_store(self.cache / "store").public_vault(), built) else None

    def build(self, recipe: Recipe, identity: Identity) -> Built:
        if self.bundle and not recipe.tarball:
            return self._take_from(self.bundle, recipe)
        machine.require_namespaces()
        with self._lock() as lock:
            if not self.cached(recipe):
                with remembering(self.cache, f"template-{recipe.name}", retry=self.retry):
                    self.progress("Building the base template. This takes a few minutes, once.")
                    self._run_builder(recipe, identity, lock)
        built = self.cached(recipe)
        assert built, "the builder records its trees before it succeeds"
        return built

    def _take_from(self, bundle: Bundle, recipe: Recipe) -> Built:
        made, store = bundle.manifest, open_store(self.cache / "store")
        built = Built(made.template if recipe.user_id else made.single_id_template, made.interpreter)
        with self._lock():
            bundle.require_whole(self.cache, self.progress)
            self.progress("Taking the base template from the bundle")
            store.import_public(open_store(bundle.root / STORE))
            if not _holds(store.public_vault(), built):
                raise damaged("its store lacks the template that its manifest names")
            recipe.record(self.cache, built)
        return built

    def _download(self) -> tuple[list[Path], list[Path]]:
        try:
            everything = self._apt.download([*template.ESSENTIAL, *template.PACKAGES])
            essential = self._apt.download(template.ESSENTIAL)
        except SetupError as error:
            raise SetupError(error.problem.what, f"{error.problem.fix} Or: {USE_A_TARBALL}") from None
        wheels.download(self.cache, everything, self.progress)
        return essential, [package for package in everything if package not in essential]

    def _run_builder(self, recipe: Recipe, identity: Identity, lock: int) -> None:
        essential, others = ([], []) if recipe.tarball else self._download()
        order = {"cache": self.cache, "identity": asdict(identity), "essential": essential, "others": others}
        private_folder(self.cache / "build")
        log = self.cache / "template.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "space_runtime.setup.builder"],
                env=machine.child_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=[lock],
                text=True,
            ) as builder,
        ):
            assert builder.stdin and builder.stdout
            try:
                with builder.stdin:
                    json.dump(order | asdict(recipe), builder.stdin, default=str)
                for line in builder.stdout:
                    self.progress(line.rstrip())
                builder.wait()
            finally:
                builder.kill()
        if builder.returncode == -signal.SIGINT:
            raise KeyboardInterrupt
        if builder.returncode:
            cause = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SetupError(cause, f"See {log}. The cache needs 3 GB of free space, where programs may run.")

    @cached_property
    def _apt(self) -> Apt:
        return Apt.of_this_machine(self.cache, self.progress)

    def _lock(self) -> AbstractContextManager[int]:
        return setup_lock(self.cache, self.progress)
