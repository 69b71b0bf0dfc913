"""Each way to install, as a user takes it: in a folder of their own, with an empty home."""

import os
import re
import shutil
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support.harness import DATA, run
from support.library import RELEASE, ROOT
from support.pages import dead_links

pytestmark = pytest.mark.timeout(1800)

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
CARGO_HOME = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
PIP_CONFIG = Path.home() / ".config/pip/pip.conf"
# What a user's machine has already: a toolchain, and a way to reach the registries.
MACHINE = {
    "CARGO_HOME": CARGO_HOME,
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"),
    "PIP_CONFIG_FILE": os.environ.get("PIP_CONFIG_FILE", PIP_CONFIG),
}
UNOPTIMIZED = [
    f"profile.release.package.{crate}.opt-level=0"
    for crate in ["reactant-extra", "reactant-linalg"]
]


class User:
    def __init__(self, folder):
        self.folder = folder / "my work"
        (self.folder / "home").mkdir(parents=True)
        ours = ("REACTANT", "XDG", "LD_", "PKG_CONFIG", "CMAKE", "MAKE", "CARGO_TARGET")
        self.env = {name: None for name in os.environ if name.startswith(ours)}
        self.env |= {**MACHINE, "HOME": self.folder / "home"}

    def run(self, *command, status=0, **env):
        return run(*command, cwd=self.folder, env=self.env | env, status=status, timeout=1500)

    def shell(self, script, **env):
        return self.run("bash", "-euc", script, **env)

    def unpack(self, archive):
        self.run("tar", "xf", archive)
        return self.folder / archive.name.removesuffix(".tar.gz")

    def cmake(self, example, *options):
        self.run("cmake", "-S", example, "-B", "build", *options)
        self.run("cmake", "--build", "build")
        return self.folder / "build/add"

    def runs_the_example(self, program):
        done = self.run(program)
        assert (done.stdout, done.stderr) == ("11 22 33\n", "")
        assert str(ROOT) not in self.run("ldd", program).stdout

    def runs_a_program_with(self, command):
        (self.folder / "twice.mlir").write_text("""
            func.func @main(%x: tensor<2xf64>) -> tensor<2xf64> {
              %y = stablehlo.add %x, %x : tensor<2xf64>
              return %y : tensor<2xf64>
            }""")
        np.save(self.folder / "x.npy", [1.0, 2.0])
        self.run(command, "run", "twice.mlir", "x.npy", "--output", "out")
        assert np.load(self.folder / "out/result0.npy").tolist() == [2, 4]

    def switches_julia_to(self, library, command, *options):
        project = 'name = "Mine"\n\n[deps]\nReactant = "3c362404-f566-11ee-1572-e11a4b42c853"\n'
        (self.folder / "Project.toml").write_text(project)
        # The compiler is too large to download again.
        self.run(command, "julia", "enable", *options, XDG_DATA_HOME=DATA.parent)
        preferences = tomllib.loads((self.folder / "LocalPreferences.toml").read_text())
        assert library.samefile(preferences["Reactant_jll"]["libReactantExtra_path"])
        self.run(command, "julia", "disable")
        assert (self.folder / "Project.toml").read_text() == project


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    yield user
    shutil.rmtree(user.folder)


def package(folder, *options):
    done = run(ROOT / "packaging/package.sh", folder, *options, timeout=600)
    return Path(done.stdout.strip())


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return package(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The URL of a repository that holds the working tree."""
    folder = tmp_path_factory.mktemp("git") / "reactant-extra-under-test"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.stdout.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", *author, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=folder)
    yield folder.as_uri()
    for cached in CARGO_HOME.glob(f"git/*/{folder.name}-*"):
        shutil.rmtree(cached)


@pytest.fixture
def target(user):
    """A target folder that has our dependencies built, and nothing of ours."""
    ours = shutil.ignore_patterns("*ReactantExtra*", "reactant[-_]extra*", "incremental")
    shutil.copytree(RELEASE, user.folder / "target/release", ignore=ours)
    return user.folder / "target"


def test_pkg_config(user, archive):
    # A shell would split the flags at a space.
    user.folder = user.folder.rename(user.folder.with_name("work"))
    user.env["HOME"] = user.folder / "home"
    shutil.copy(archive, user.folder)
    done = user.shell("""
        mkdir sdk && tar xf reactant-extra-*.tar.gz -C sdk --strip-components=1
        sdk/bin/reactant-extra install cpu
        export PKG_CONFIG_PATH="$PWD/sdk/lib/pkgconfig"
        cp sdk/share/doc/reactant-extra/examples/add.c .
        cc add.c $(pkg-config --cflags --libs reactant-extra) -o add
        pkg-config --modversion reactant-extra
    """)
    assert done.stdout.endswith(f"\n{VERSION}\n")
    user.runs_the_example("./add")
    soname = f"libReactantExtra.so.{VERSION.split('.')[0]}"
    assert f"{soname} => {user.folder}/sdk/" in user.run("ldd", "add").stdout
    # The worker is the library itself, run as a program, which must survive getting a soname.
    logged = user.run("./add", REACTANT_LOG="debug", REACTANT_CACHE_DIR="fresh").stderr
    assert "started a compile worker" in logged
    shutil.rmtree(user.folder / "home")
    assert "reactant-extra install cpu" in user.run("./add", status=1).stderr


def test_find_package_with_the_bundled_plugin(user):
    bundle = package(user.folder, "--with-cpu-plugin")
    root = user.unpack(bundle)
    assert "Apache License" in (root / "share/doc/jaxlib/LICENSE.txt").read_text()
    example = root / "share/doc/reactant-extra/examples/find-package"
    user.runs_the_example(user.cmake(example, f"-DCMAKE_PREFIX_PATH={root}"))
    user.runs_a_program_with(root / "bin/reactant-extra")
    assert not (user.folder / "home/.local").exists()


@pytest.mark.parametrize("wanted", ["0.999", "999"])
def test_find_package_refuses_a_later_version(user, archive, wanted):
    (user.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
        f"find_package(ReactantExtra {wanted} REQUIRED)"
    )
    done = user.run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={user.unpack(archive)}", status=1)
    assert f"version: {VERSION}" in done.stderr


def test_the_archive_is_one_folder_that_anyone_can_read(archive):
    with tarfile.open(archive) as members:
        assert len({member.name.split("/")[0] for member in members}) == 1
        assert {(member.uid, member.mode & 0o006) for member in members if not member.issym()} == {
            (0, 0o004)
        }


def test_no_link_in_the_archive_is_dead(user, archive):
    root = user.unpack(archive)
    dead = {page.name: dead_links(page) for page in root.rglob("*.md")}
    assert "README.md" in dead and not any(dead.values()), dead
    docs = root / "share/doc/reactant-extra"
    (docs / "examples/add.c").unlink()
    assert "examples/add.c" in dead_links(docs / "README.md")


def test_the_archive_has_the_notice_of_each_linked_crate(user, archive):
    text = (user.unpack(archive) / "share/doc/reactant-extra/NOTICES.txt").read_text()
    notices = {tuple(part.split()[:2]): part for part in text.split("\nCrate: ")[1:]}
    tree = "cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"
    # Our own crates have their folder after the version.
    linked = re.findall(r"^(\S+) v(\S+) \[(.*)\]", run(*tree, "-f{p} [{l}]", cwd=ROOT).stdout, re.M)
    assert "prost" in [name for name, _, _ in linked]
    for name, version, licence in linked:
        assert f"\nLicence: {licence}\n" in notices[name, version]
        folder = next(CARGO_HOME.glob(f"registry/src/*/{name}-{version}"))
        for file in [*folder.glob("LICENSE*"), *folder.glob("COPY*")]:
            assert file.read_text().strip() in notices[name, version], file
    not_linked = {"proptest", "cxx-build", "clap_derive", "reactant-linalg"}
    assert not not_linked & {name for name, _ in notices}


def test_the_julia_switch_from_the_archive(user, archive):
    root = user.unpack(archive)
    (user.folder / "link").symlink_to(root / "bin/reactant-extra")
    user.switches_julia_to(root / "lib/libReactantExtra.so", "./link")


def test_fetch_content(user, repository, target):
    examples = shutil.copytree(ROOT / "examples", user.folder / "examples")
    (user.folder / ".cargo").mkdir()
    (user.folder / ".cargo/config.toml").write_text("\n".join(UNOPTIMIZED))
    options = [f"-DREPOSITORY={repository}", f"-DREACTANT_EXTRA_TARGET_DIR={target}"]
    user.runs_the_example(user.cmake(examples / "fetch-content", *options))


def test_cargo_install(user, repository, target, archive):
    options = ["--root", "cargo", "--target-dir", target]
    options += [f"--config={setting}" for setting in UNOPTIMIZED]
    user.run("cargo", "install", "--locked", "--git", repository, "reactant-extra", *options)
    shutil.rmtree(target)
    command = user.folder / "cargo/bin/reactant-extra"
    user.run(command, "install", "cpu")
    user.runs_a_program_with(command)

    (user.folder / "Project.toml").write_text("")
    refusal = user.run(command, "julia", "enable", status=1).stderr
    assert "--library" in refusal and "make package" in refusal
    library = user.unpack(archive) / "lib/libReactantExtra.so"
    user.switches_julia_to(library, command, "--library", library)
