"""Which torch `make install` takes, from a folder of empty wheels in place of an index."""

import os
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pip
import pytest

ROOT = Path(__file__).parents[2]
[VERSION] = re.findall(r"^torch==(.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)


def write_wheel(folder, version):
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"torch-{version}.dist-info/{name}", text)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere there is only one build.")
@pytest.mark.parametrize(
    ("offered", "build", "installed", "says"),
    [
        (["", "+cpu", "+cu130"], "", ["+cpu"], "CPU build of"),
        ([""], "", [""], "about 3 GB"),
        ([""], "cpu", [], "PIP_FIND_LINKS"),
    ],
)
def test_the_cpu_build_comes_first_and_cuda_is_announced(tmp_path, offered, build, installed, says):
    for suffix in offered:
        write_wheel(tmp_path, VERSION + suffix)
    venv.create(tmp_path / "env", symlinks=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "pip").symlink_to(Path(pip.__file__).parent)
    offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}

    done = subprocess.run(
        [ROOT / "scripts/install-torch", tmp_path / "env/bin/python"],
        env={"PATH": os.environ["PATH"], "TORCH_BUILD": build, **offline},
        capture_output=True,
        text=True,
    )

    assert [each.stem for each in site.glob("torch-*")] == [
        f"torch-{VERSION}{s}" for s in installed
    ]
    assert (done.returncode == 0, says in done.stdout + done.stderr) == (bool(installed), True)
