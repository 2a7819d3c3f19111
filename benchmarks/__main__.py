"""`python -m benchmarks [NAME...]` runs each `bench_NAME` module, or all of them, in a process of its own."""

import pkgutil
import subprocess
import sys

import benchmarks

available = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]
chosen = sys.argv[1:] or available
if unknown := set(chosen) - set(available):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. Choose from: {', '.join(available)}.")
failed = [name for name in chosen if subprocess.call([sys.executable, "-m", f"benchmarks.bench_{name}"])]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
