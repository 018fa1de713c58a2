"""Made-up projects, for the tests of `python -m wgarray`."""

import os
import textwrap

from support import ROOT, run_python

# A module that says which library it was given.
WHICH = "import numpy\nwhich = numpy.__name__\n"


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(source))


def installed(site, name, files, **metadata):
    """The files of a distribution that an installer has put in the folder `site`."""
    metadata |= {"METADATA": f"Name: {name}\nVersion: 1\n", "RECORD": ",,\n".join([*files, ""])}
    files = files | {f"{name}-1.dist-info/{key}": text for key, text in metadata.items()}
    return {f"{site}/{path}": source for path, source in files.items()}


def python(folder, *arguments, path=(), **options):
    """Run Python in a folder, with some of the folders inside it on the path."""
    found = os.pathsep.join([*(str(folder / x) for x in path), str(ROOT)])
    return run_python(*arguments, cwd=folder, PYTHONPATH=found, WGARRAY_PLACEMENT="auto", **options)


def launch(folder, *arguments, **options):
    return python(folder, "-m", "wgarray", *arguments, **options)


def printed(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.split()
