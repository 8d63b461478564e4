"""What a test needs of the machine. Where everything must be there, a lack is a failure."""

import os
import shutil

import pytest


def lacking(what):
    if os.environ.get("REBERTH_TEST_NO_SKIPS"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def program(name):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    return shutil.which(name, path=search) or lacking(name)


def file(path, package):
    if not os.path.exists(path):
        lacking(package)


def root():
    if os.geteuid() != 0:
        lacking("root")
