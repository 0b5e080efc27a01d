"""Earlier releases of Langfuse's Python SDK, which run on the same libraries as the installed one."""

import fcntl
import importlib.util
import subprocess
import sys
from pathlib import Path


def older_sdk(config, version):
    """A folder for PYTHONPATH, in pytest's cache."""
    folder = config.cache.mkdir("sdks") / version
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", folder, f"langfuse=={version}"]
            subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder


def generated_client_module(config, version):
    """Its `api` package imports nothing else of the SDK, so it can be loaded beside the installed one."""
    name = f"langfuse_api_{version.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, older_sdk(config, version) / "langfuse/api/__init__.py")
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(f"{name}.client")
