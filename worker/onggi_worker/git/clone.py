"""The call that clones a repository.

The clone is made beside its destination and renamed into place, so a failure leaves nothing behind,
and a partial clone is never mistaken for a complete one.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.home.files import flush
from onggi_common.home.flush import flush_folder
from onggi_worker.arguments import directory, optional_text, text
from onggi_worker.system.environment import plain_environment
from onggi_worker.system.spawn import offer_to_oom_killer

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_SSH_COMMAND": "ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new",
}
_LFS_ADVICE = (
    "The repository's Git LFS files could not be downloaded. If they are on another host, allow "
    "it in the template's egressPolicy. Or clone on your own machine, and teleport from there."
)
_KEPT_OUTPUT_BYTES = 4096
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


async def clone(arguments: Message, channel: Channel) -> Message:
    repo, branch = text(arguments, "repo"), optional_text(arguments, "branch")
    target = Path(directory(arguments))
    cloning = asyncio.create_task(_clone(repo, branch, target, bool(arguments.get("shallow"))))
    hung_up = asyncio.create_task(_hang_up(channel))
    await asyncio.wait([cloning, hung_up], return_when=asyncio.FIRST_COMPLETED)
    hung_up.cancel()
    if cloning.cancel():
        await asyncio.wait([cloning])
        raise ConnectionResetError("the caller left")
    try:
        return {"fresh": cloning.result()}
    except OSError as error:
        raise CallError("failed", f"cannot clone into {target}: {error.strerror}") from error


async def _hang_up(channel: Channel) -> None:
    with contextlib.suppress(ConnectionError):
        await channel.receive()


async def _clone(repo: str, branch: str | None, target: Path, shallow: bool) -> bool:
    if branch and (await _run("check-ref-format", "--branch", branch))[0]:
        raise CallError("invalid", f"{branch!r} is not a valid name for a branch")
    if _occupied(target):
        _, origin = await _run("config", f"--file={target}/.git/config", "remote.origin.url")
        if _repository_name(origin) == _repository_name(repo):
            return False
        raise CallError("exists", f"{target} holds other files; clone into another directory")
    staging = Path(tempfile.mkdtemp(prefix=".onggi-clone-", dir=_nearest_directory(target)))
    try:
        await _fetch(repo, branch, staging / "clone", shallow)
        await asyncio.to_thread(flush_folder, staging / "clone")
        target.parent.mkdir(parents=True, exist_ok=True)
        (staging / "clone").rename(target)
        await asyncio.to_thread(flush, target.parent)
    finally:
        await asyncio.to_thread(shutil.rmtree, staging, ignore_errors=True)
    return True


def _occupied(target: Path) -> bool:
    return target.exists() and any(target.iterdir())


def _nearest_directory(target: Path) -> Path:
    return next(parent for parent in target.parents if parent.is_dir())


def _repository_name(url: str) -> str:
    return _URL_CREDENTIALS.sub("", url).rstrip("/").removesuffix(".git")


async def _fetch(repo: str, branch: str | None, path: Path, shallow: bool) -> None:
    options = ["--depth=1"] if shallow else []
    listed = branch and await _git(
        "ls-remote", "--", repo, f"refs/heads/{branch}", f"refs/tags/{branch}"
    )
    known = re.search(rf"\trefs/(heads|tags)/{re.escape(branch or '')}$", listed or "", re.M)
    if known:
        options.append(f"--branch={branch}")
    # By default Git LFS tries for over a minute to reach a host that the policy refuses.
    await _git(
        "-c", "lfs.transfer.maxretries=1", "clone", "--quiet", *options, "--", repo, str(path)
    )
    if branch and not known:
        await _git("-C", str(path), "checkout", "--quiet", "-b", branch)


async def _git(*arguments: str) -> str:
    code, output = await _run(*arguments)
    if code:
        words = _URL_CREDENTIALS.sub("", output)
        if "smudge filter lfs failed" in words:
            words = f"{words.partition('Errors logged')[0].strip()}\n{_LFS_ADVICE}"
        raise CallError("failed", words or f"git ended with status {code}")
    return output


async def _run(*arguments: str) -> tuple[int, str]:
    """Runs git, and returns its exit status and the end of its output."""
    try:
        process = await asyncio.create_subprocess_exec(
            "git",
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd="/",
            env=plain_environment() | _NO_PROMPTS,
            start_new_session=True,
            preexec_fn=offer_to_oom_killer,
        )
    except OSError as error:
        raise CallError("failed", f"cannot run git in the sandbox: {error.strerror}") from error
    assert process.stdout
    output = b""
    try:
        while chunk := await process.stdout.read(2**16):
            output = (output + chunk)[-_KEPT_OUTPUT_BYTES:]
        return await process.wait(), output.decode(errors="replace").strip()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
