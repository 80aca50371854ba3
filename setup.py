"""What setup.cfg cannot say: PoCL's wheel needs glibc, and no environment marker tells that from musl."""

import platform
import sys
from configparser import ConfigParser

from setuptools import setup

if sys.platform == "linux" and platform.libc_ver()[0] != "glibc":
    configuration = ConfigParser()
    configuration.read("setup.cfg", encoding="utf-8")
    requirements = configuration["options"]["install_requires"].strip().splitlines()
    setup(install_requires=[line for line in requirements if not line.startswith("pocl-binary-distribution")])
else:
    setup()
