"""The package that tools/package built for this CPU."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.release


def test_the_package_works_with_no_other_program():
    script = Path(__file__).with_name("package.sh")
    assert subprocess.run([script], check=False).returncode == 0
