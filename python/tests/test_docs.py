"""The `python` blocks of the manual run, one after another, and each prints the `text` block that follows it."""

import re
import shutil
import subprocess
import sys


def test_the_examples_print_what_the_manual_shows(repository, tmp_path):
    page = (repository / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", page, re.DOTALL)
    assert len(examples) > 5
    shutil.copytree(repository / "samples", tmp_path / "samples")
    # As in a notebook. A script that starts workers needs a guard, since they import it.
    program = "".join(f"{code}\nprint('\\f')\n" for code, _ in examples)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for (code, shown), printed in zip(examples, done.stdout.split("\f\n")[:-1], strict=True):
        assert printed.split() == shown.split(), code
