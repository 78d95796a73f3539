"""The command treats its outputs as `cp` does, and leaves no file however it ends."""

import ctypes
import io
import os
import pickle
import resource
import shutil
import signal
import stat
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import preload

VECTOR = np.arange(1000.0)
OUTER = ["einsum", "i,j", "a.npy", "a.npy", "--device", "cpu", "-o"]
SNAPSHOT = ["replay", "a.trace", "--device", "cpu", "--snapshot"]

# Runs a shell command at an exact point: before the contraction, or amid the copy to an old file.
HOOKS = r"""
#include <brim.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static void hook(const char *variable) {
    unsetenv("LD_PRELOAD");
    if (getenv(variable) && fork() == 0)
        execl("/bin/sh", "sh", "-c", getenv(variable), NULL);
    wait(NULL);
    unsetenv(variable);
}

brim_status brim_plan_run(brim_plan *plan, const brim_data *inputs, brim_data output,
                          const brim_run_options *options) {
    hook("BEFORE_RUN");
    return REAL(brim_plan_run)(plan, inputs, output, options);
}

ssize_t write(int file, const void *bytes, size_t size) {
    static int chunks;
    if (size >= 1 << 19 && ++chunks == 3)
        hook("AMID_COPY");
    return REAL(write)(file, bytes, size);
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if ((flags & O_TMPFILE) == O_TMPFILE && getenv("NO_TMPFILE"))
        return errno = EOPNOTSUPP, -1;
    return REAL(open)(path, flags, mode);
}
"""


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    loaded = preload(tmp_path_factory.mktemp("hooks"), HOOKS)
    return lambda **hooks: {"env": os.environ | loaded | hooks, "preexec_fn": as_a_user}


@pytest.fixture(autouse=True)
def inputs(brim, monkeypatch):
    np.save("a.npy", VECTOR)
    Path("a.trace").write_text("a 1 5\n")
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("tmp").resolve()))
    yield
    assert os.listdir("tmp") == []
    shutil.rmtree(Path.cwd())  # pytest would keep a gigabyte


def as_a_user():
    """Root ignores modes, unless it gives up the capabilities to."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    os.umask(0o027)
    drop_from_bounding_set, chown_to_fsetid = 24, range(5)
    for capability in chown_to_fsetid if os.geteuid() == 0 else []:
        assert ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0) == 0


def files():
    return set(os.listdir()) - {"a.npy", "a.trace", "tmp"}


def is_result(source):
    return np.array_equal(np.load(source), np.outer(VECTOR, VECTOR))


def set_attribute(name, value):
    def set_on(path):
        try:
            os.setxattr(path, name, value)
        except OSError as error:
            pytest.skip(f"this file system has no {name}: {error}")

    return set_on


# user::rw- group::rw- other::r--, which overrides the umask.
DEFAULT_ACL = bytes.fromhex("02000000 01000600ffffffff 04000600ffffffff 20000400ffffffff")
SITUATIONS = {
    "new": "",
    "shorter": "echo old > out",
    "empty": ": > out",
    "longer": "head -c 9000000 /dev/zero > out",
    "sparse": "truncate -s 5000000 out",
    "read-only": "echo old > out; chmod 444 out",
    "write-only": "echo old > out; chmod 200 out",
    "set-user-id": "echo old > out; chmod 4755 out",
    "hard link": "echo old > out; ln out other",
    "another's": "echo old > out; chmod 666 out; chown 1234:1234 out",
    "another's, closed": "echo old > out; chmod 644 out; chown 1234:1234 out",
    "attribute": ("echo old > out", "out", set_attribute("user.note", b"mine")),
    "default ACL": ("", ".", set_attribute("system.posix_acl_default", DEFAULT_ACL)),
    "folder's group": "chown :1234 .; chmod g+s .",
    "link": "mkdir far; echo old > far/real; ln -s far/real out",
    "link to read-only": "echo old > real; chmod 444 real; ln -s real out",
    "dangling link": "ln -s absent out",
    "loop": "ln -s out out",
    "link to /dev/null": "ln -s /dev/null out",
    "link to /dev/full": "ln -s /dev/full out",
    "old in read-only folder": "echo old > out; chmod 555 .",
    "new in read-only folder": "chmod 555 .",
    "new in unlistable folder": "chmod 333 .",
}


def survey(folder):
    found = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        names = os.listxattr(path, follow_symlinks=False)
        facts = (status.st_mode, status.st_uid, status.st_gid, status.st_nlink, sorted(names))
        found[path.relative_to(folder)] = (status.st_ino, facts)
    return found


def outcome(folder, situation, command, options):
    """Whether the command succeeds, and all that it leaves in the folder."""
    script, target, finish = situation if isinstance(situation, tuple) else (situation, "", None)
    folder.mkdir()
    if "chown" in script and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    if finish:
        finish(folder / target)
    before = survey(folder)
    ran = subprocess.run([*command, folder / "out"], capture_output=True, check=False, **options)
    assert ran.returncode == 0 or (ran.returncode == 1 and b"out" in ran.stderr)
    folder.chmod(0o700)
    left = {}
    for name, (inode, facts) in survey(folder).items():
        contents = None
        if stat.S_ISREG(facts[0]):
            (folder / name).chmod(0o600)
            contents = zlib.crc32((folder / name).read_bytes())
        left[name] = (name in before and before[name][0] == inode, facts, contents)
    return ran.returncode, left


@pytest.mark.parametrize("name", SITUATIONS)
@pytest.mark.parametrize("way", ["einsum", "einsum without O_TMPFILE", "snapshot"])
def test_an_output_is_treated_as_cp_treats_it(brim, program, hooked, way, name):
    brim(*OUTER, "result.npy")
    assert is_result("result.npy")
    Path("result.npy").chmod(0o666)
    options = hooked(NO_TMPFILE="1") if "without" in way else {"preexec_fn": as_a_user}
    command = [program, *(SNAPSHOT if way == "snapshot" else OUTER)]
    status, left = outcome(Path("ours"), SITUATIONS[name], command, options)
    if way == "snapshot" and status == 0 and Path("ours/out").is_file():
        assert "segments" in pickle.loads(Path("ours/out").read_bytes())
        assert Path("ours/out").read_bytes().endswith(b"u.")
        shutil.copyfile("ours/out", "result.npy")
    copier = ["cp", "result.npy"]
    theirs = outcome(Path("theirs"), SITUATIONS[name], copier, {"preexec_fn": as_a_user})
    assert (status, left) == theirs


@pytest.mark.parametrize("target", ["closed", "dangling", "tmp", "absent/out", "new/", "x" * 300])
def test_a_refusal_comes_before_the_work(brim, hooked, target):
    Path("closed").touch(0o444)
    Path("dangling").symlink_to("absent")
    assert target in brim(*OUTER, target, status=1, **hooked(BEFORE_RUN="touch ran")).stderr
    assert brim(*SNAPSHOT, target, status=1, preexec_fn=as_a_user).stdout == ""
    assert files() == {"closed", "dangling"}


def test_pipes_and_the_standard_output_get_the_result(program):
    assert is_result(io.BytesIO(subprocess.check_output([program, *OUTER, "/dev/stdout"])))
    with Path("redirected").open("w+b") as file:
        subprocess.run([program, *OUTER, "/dev/stdout"], stdout=file, check=True)
        assert is_result(file)
    os.mkfifo("pipe")
    with subprocess.Popen([program, *OUTER, "pipe"]) as process:
        assert is_result(io.BytesIO(Path("pipe").read_bytes()))
    assert process.returncode == 0
    assert Path("pipe").is_fifo()


def test_a_closed_standard_output_does_not_print_into_the_result(brim):
    brim(*OUTER, "out", "--explain", status=1, preexec_fn=lambda: os.close(1))
    assert is_result("out")


def test_the_output_is_the_file_that_has_its_name_at_the_end(brim, hooked):
    Path("out").write_text("old")
    brim(*OUTER, "out", **hooked(BEFORE_RUN="mv out saved"))
    assert Path("saved").read_text() == "old"
    assert is_result("out")
    brim(*OUTER, "late", **hooked(BEFORE_RUN="ln saved late"))
    assert is_result("saved")


@pytest.mark.parametrize("system", [{}, {"NO_TMPFILE": "1"}], ids=["local", "nfs"])
@pytest.mark.parametrize("name", ["QUIT", "KILL", "INT", "USR1", "ALRM"])
def test_a_killed_run_leaves_no_file_and_the_old_output(brim, hooked, name, system):
    Path("old").write_text("old")
    for target in ["old", "new"]:
        killed = hooked(BEFORE_RUN=f"kill -{name} $PPID", **system)
        brim(*OUTER, target, status=-signal.Signals["SIG" + name], **killed)
    assert files() == {"old"}
    assert Path("old").read_text() == "old"


@pytest.mark.parametrize("name", ["INT", "TERM", "QUIT", "HUP"])
def test_a_signal_waits_for_the_copy(brim, hooked, name):
    np.save("out.npy", np.ones((1000, 1000)))
    killed = hooked(AMID_COPY=f"kill -{name} $PPID")
    brim(*OUTER, "out.npy", status=-signal.Signals["SIG" + name], **killed)
    assert is_result("out.npy")


def test_sigkill_amid_the_copy_leaves_no_mix_that_loads(brim, hooked):
    np.save("out.npy", np.ones((1000, 1000)))
    np.save("small.npy", np.ones(9))
    for target in ["out.npy", "small.npy"]:
        brim(*OUTER, target, status=-signal.SIGKILL, **hooked(AMID_COPY="kill -KILL $PPID"))
    with pytest.raises(ValueError, match="pickle"):
        np.load("out.npy")
    assert np.load("small.npy").tolist() == [1] * 9


@pytest.mark.parametrize("device", ["cpu", "sim", "cuda"])
@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        ("truncate -s 0 big.npy", "truncated"),
        ("truncate -s 6000000 big.npy", "truncated"),
        ("truncate -s -8 big.npy", "truncated"),
        ("cat zeros.npy > big.npy", "changed"),
    ],
)
def test_an_input_that_changes_during_the_run_is_named(brim, hooked, device, damage, phrase):
    if device == "cuda" and not Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has no NVIDIA GPU")
    np.save("big.npy", np.ones((1000, 1000)))
    np.save("zeros.npy", np.zeros((1000, 1000)))
    os.utime("big.npy", (0, 0))
    Path("out").write_text("old")
    command = ["einsum", "j,ij->i", "a.npy", "big.npy", "--device", device, "-o", "out"]
    message = brim(*command, status=1, **hooked(BEFORE_RUN=damage)).stderr
    assert message.startswith(f"brim: big.npy was {phrase} during the run")
    assert message.count("\n") == 1
    assert files() == {"big.npy", "zeros.npy", "out"}
    assert Path("out").read_text() == "old"


def test_an_input_may_be_replaced_by_another_file_during_the_run(brim, hooked):
    brim(*OUTER, "out", **hooked(BEFORE_RUN="mv a.npy moved; echo new > a.npy"))
    assert is_result("out")


@pytest.mark.parametrize(
    ("size", "before", "target", "status"),
    [
        ("4M", "", "new", 1),
        ("4M", "", "old", 1),
        ("10M", "", "old", 0),
        ("10M", "cat /dev/zero > disk/filler 2> /dev/null", "old", 1),
        ("10M", "cat /dev/zero > disk/filler 2> /dev/null", "new", 0),
    ],
)
def test_a_full_disk_costs_no_old_output(program, hooked, size, before, target, status):
    own_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={size} none disk"
    Path("disk").mkdir()
    if subprocess.run([*own_mounts, mount], capture_output=True, check=False).returncode != 0:
        pytest.skip("a small disk needs a mount namespace, which this system refuses")
    environment = hooked(BEFORE_RUN=before)["env"]
    preload = environment.pop("LD_PRELOAD")
    script = f'{mount}; echo old > disk/old; "$@"; ended=$?; cp -r disk left; exit $ended'
    command = ["env", f"LD_PRELOAD={preload}", program, *OUTER, f"disk/{target}"]
    ran = subprocess.run(
        [*own_mounts, script, "sh", *command], env=environment, capture_output=True, check=False
    )
    assert ran.returncode == status, ran.stderr
    if status == 0:
        assert is_result(f"left/{target}")
    else:
        assert f"disk/{target}: No space left".encode() in ran.stderr
        assert set(os.listdir("left")) - {"filler"} == {"old"}
        assert Path("left/old").read_text() == "old\n"


def test_converted_inputs_need_not_fit_in_memory(brim, program):
    if "san.so" in subprocess.check_output(["ldd", program], text=True):
        pytest.skip("a sanitizer cannot start under a limit on memory")

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))

    mask = np.arange(1 << 25).reshape(-1, 1 << 12) % 7 == 0
    np.save("mask.npy", mask)
    command = ["einsum", "ij,ij->i", "mask.npy", "mask.npy", "--device", "cpu"]
    limited = {"preexec_fn": limit_memory, "env": os.environ | {"BRIM_NUM_THREADS": "2"}}
    done = brim(*command, "--explain", "-o", "out.npy", **limited)
    assert np.array_equal(np.load("out.npy"), mask.sum(axis=1))
    assert brim(*command, "--explain", **limited).stdout == done.stdout
    assert files() == {"mask.npy", "out.npy"}
