"""Coverage-guided fuzzing of one target with Atheris.

python -m fuzz.harness TARGET FOLDER [LIBFUZZER OPTIONS]    such as -max_total_time=600

FOLDER keeps the corpus from run to run, and an input for each kind of fault that was found.
"""

import sys
import tempfile
import traceback
from pathlib import Path

import atheris

MAX_PIXELS = 2**20  # larger pictures reach no more code, and slow the search


def main(target, folder, *options):
    with atheris.instrument_imports(include=["warpcli"], enable_loader_override=False):
        from fuzz.seeds import seeds
        from fuzz.targets import exercise, target_of, unwrap

        chosen = {name: data for name, data in seeds().items() if target_of(name) == target}
        scratch = tempfile.TemporaryDirectory()
        for data in chosen.values():  # this imports the modules that load on first use
            exercise(target, data, scratch.name)
    corpus = Path(folder) / target
    corpus.mkdir(parents=True, exist_ok=True)
    for name, data in chosen.items():
        (corpus / name).write_bytes(data)
        (corpus / f"unwrapped-{name}").write_bytes(unwrap(data))

    def test_one_input(data):
        """A fault is saved under the place that raised it, and the search goes on."""
        try:
            exercise(target, data, scratch.name, MAX_PIXELS)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(f for f in frames[::-1] if "site-packages" not in f.filename)
            kind = f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not (saved := corpus.with_name(f"{target}-fault-{kind}")).exists():
                saved.write_bytes(data)
                traceback.print_exc()

    limits = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=8192", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *options], test_one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
