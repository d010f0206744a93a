import subprocess
import sys

import pytest


@pytest.mark.parametrize("package", ["drnet", "hazefield"])
def test_importing_train_module_does_not_import_tensorflow(package):
    script = f"import sys, {package}.train; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
