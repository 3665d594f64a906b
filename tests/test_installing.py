"""Installs crossview outside the checkout, with only the packages that it declares."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.parse
import urllib.request
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from tests.conftest import ROOT

PACKAGES = ("benchmarks", "crossview", "envwrappers", "policies")
INSTALL = ("sh", ROOT / "scripts/install-packages.sh")
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
CLEAN["UV_COMPILE_BYTECODE"] = "false"
CLEAN.pop("PYTHONDONTWRITEBYTECODE", None)


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree as it is now, with nothing that git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", folder)
    for arguments in ("init", "add .", "commit --no-gpg-sign --no-verify -m all"):
        run(*git, *arguments.split())
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The programs' folder of a new environment, which has this one's torch and nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    torch, site = metadata.distribution("torch"), next(folder.glob("lib/*/site-packages"))
    # The links stay out of site-packages, where an installer could write through them.
    lent = tmp_path_factory.mktemp("lent")
    (site / "lent.pth").write_text(str(lent))
    for name in {file.parts[0] for file in torch.files} - {".."}:
        if name.endswith(".dist-info"):
            shutil.copytree(torch.locate_file(name), site / name)
        else:
            (lent / name).symlink_to(torch.locate_file(name))
    return folder / "bin"


def test_the_wheel_holds_every_file_of_the_packages(repository, wheel):
    tracked = run("git", "ls-files", *PACKAGES, cwd=repository).split()
    assert "policies/weights/nano/model.safetensors" in tracked
    assert set(tracked) <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installation(source, repository, wheel, programs, tmp_path):
    requirement = wheel if source == "wheel" else f"crossview @ git+{repository.as_uri()}"
    run(*INSTALL, programs / "python", "--reinstall-package", "crossview", requirement)
    assert len(list(programs.parent.glob("lib/*/site-packages/torch*"))) == 1, "torch was replaced"
    where = "import policies.checkpoints as it; print(it.locate('nano'))"
    assert Path(run(programs / "python", "-c", where, cwd=tmp_path)).is_relative_to(programs.parent)

    flags = "--task hunt_fence --episodes 1 --no-controls --workers 1 --out out"
    run(programs / "crossview", "benchmark", *flags.split(), cwd=tmp_path)
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [episode["success"] for episode in results["episodes"]] == [True]
    assert "hunt_fence" in (tmp_path / "out/report.html").read_text()


def test_the_page_is_served_from_an_installation(wheel, programs, tmp_path):
    run(*INSTALL, programs / "python", f"crossview[ui] @ {wheel.as_uri()}")
    command = [programs / "crossview", "ui", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, env=CLEAN, stdout=subprocess.PIPE) as server:
        try:
            links = (re.search(rb"http://127\.0\.0\.1\S+", line) for line in server.stdout)
            link = next(filter(None, links))[0].decode()
            browser = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            script = re.search(r'src="(\S+main\.js)"', browser.open(link).read().decode())[1]
            served = browser.open(urllib.parse.urljoin(link, script)).read()
            assert served == (ROOT / "crossview/ui/static/main.js").read_bytes()
        finally:
            server.terminate()
