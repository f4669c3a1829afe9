"""Finding and running the examples in a page of the manual."""

import re
import shlex


def examples(page):
    """Every Python block, and the commands of shell blocks that need only the demo's data."""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield code
        elif language == "sh" and ("dpmbias-demo" in code or page.stem == "tutorial"):
            lines = [
                shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()
            ]
            yield from (line[1:] for line in lines if line[:1] == ["dpmbias"] and line[1] != "demo")


def run_examples(page, cli):
    """Run them in order. Later ones may use the names and files of earlier ones."""
    names = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            cli(*example)
