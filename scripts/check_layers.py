"""Fails if a crate depends on one that is not below it, or if modules of a crate import each other.

Usage: check_layers.py [PACKAGE]...    With no names, every package of the workspace is checked.

Only siblings can form a cycle: a module may use its parent and its own children. An import counts
against the module that defines the item, whichever re-export it goes through. Test code is ignored.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A crate may depend only on crates with a lower number.
LAYERS = {
    "accelrig-feeds": 0,
    "accelrig-graph": 1,
    "accelrig-ffi": 2,
    "accelrig-core": 3,
    "accelrig-bench": 4,
    "accelrig-accuracy": 4,
    "accelrig-report": 5,
    "accelrig": 6,
    "accelrig-python": 7,
}
TERMINAL_CRATES = {"clap", "clap_builder", "clap_complete", "indicatif", "rustyline"}

TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
        | (?P<code> \w+ | :: | \S )""",
    re.DOTALL | re.VERBOSE,
)
TEST_ONLY = re.compile(r"#\[cfg\((test|fuzzing|any\(test,fuzzing\)|all\(test,.*\))\)\]")
DEFINES = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

RustPath = tuple[str, ...]


@dataclass
class Module:
    file: Path
    imports: dict[str, RustPath] = field(default_factory=dict)
    globs: list[RustPath] = field(default_factory=list)
    paths: list[RustPath] = field(default_factory=list)
    definitions: set[str] = field(default_factory=set)


def tokenize(file: Path) -> deque[str]:
    """The file's code, without comments and literals."""
    return deque(match["code"] for match in TOKEN.finditer(file.read_text("utf-8")) if match["code"])


def take_group(tokens: deque[str]) -> list[str]:
    """Removes one token, or a bracket with everything inside it."""
    group = [tokens.popleft()]
    depth = DEPTH.get(group[0], 0)
    while depth > 0:
        group.append(tokens.popleft())
        depth += DEPTH.get(group[-1], 0)
    return group


def skip_item(tokens: deque[str]) -> None:
    """Removes an item, a statement or a field. A comma ends only a field."""
    ends = {";", "}", ","}
    while tokens and DEPTH.get(tokens[0], 0) >= 0 and (last := take_group(tokens)[-1]) not in ends:
        if last in DEFINES or last == "impl":
            ends.discard(",")


def take_use_tree(tokens: deque[str], path: RustPath = ()) -> Iterator[tuple[str, RustPath]]:
    """Yields each name that a `use` brings into scope, with its path. A glob's name is `*`."""
    while tokens[0] not in {",", ";", "}", "as"}:
        token = tokens.popleft()
        if token == "{":
            while tokens[0] != "}":
                yield from take_use_tree(tokens, path)
                if tokens[0] == ",":
                    tokens.popleft()
            tokens.popleft()
            return
        if token == "*":
            yield token, path
            return
        if token not in {"::", "self"}:
            path += (token,)
    if tokens[0] == "as":
        tokens.popleft()
        yield tokens.popleft(), path
    else:
        yield path[-1], path


class Crate:
    def __init__(self, root: Path) -> None:
        self.modules: dict[RustPath, Module] = {}
        self.read((), root, root.parent, tokenize(root))

    def read(self, name: RustPath, file: Path, folder: Path, tokens: deque[str]) -> None:
        module = self.modules[name] = Module(file)
        while len(tokens) > 1:
            token = tokens.popleft()
            if token == "#" and tokens[0] == "[":
                if TEST_ONLY.fullmatch(token + "".join(take_group(tokens))):
                    skip_item(tokens)
            elif token == "mod":
                child, body = tokens.popleft(), deque(take_group(tokens))
                source = file
                if body[0] == ";":
                    source = folder / f"{child}.rs"
                    source = source if source.exists() else folder / child / "mod.rs"
                    body = tokenize(source)
                self.read((*name, child), source, folder / child, body)
            elif token == "use" and tokens[0] != "<":
                for alias, path in take_use_tree(tokens):
                    module.paths.append(path)
                    if alias == "*":
                        module.globs.append(path)
                    else:
                        module.imports.setdefault(alias, path)
            elif token in DEFINES:
                module.definitions.add(tokens[0])
            elif token.isidentifier():
                path = (token,)
                while tokens[0] == "::" and tokens[1].isidentifier():
                    tokens.popleft()
                    path += (tokens.popleft(),)
                # A bare name leads to another module only through a glob.
                if token in {"crate", "super"} or module.globs:
                    module.paths.append(path)

    def resolve(self, scope: RustPath, path: RustPath, depth: int = 0) -> RustPath | None:
        """The module that `path` names or whose item it names. None if that is not in this crate."""
        if not path:
            return scope
        # Globs can refer to each other, and `use name::name` refers to itself.
        if depth > 8:
            return None
        module, first, rest = self.modules[scope], path[0], path[1:]
        keywords = {"crate": (), "super": scope[:-1]}
        if (inner := keywords.get(first, (*scope, first))) in self.modules:
            return self.resolve(inner, rest, depth)
        if first in module.imports:
            return self.resolve(scope, module.imports[first] + rest, depth + 1)
        if first in module.definitions:
            return scope
        globs = (self.resolve(scope, glob + path, depth + 1) for glob in module.globs if glob[0] != first)
        return next((found for found in globs if found is not None), None)

    def cycles(self) -> Iterator[str]:
        """Each import between siblings that is part of a cycle."""
        edges: dict[RustPath, dict[RustPath, str]] = defaultdict(dict)
        for name, module in self.modules.items():
            for path in module.paths:
                # A macro can define an item, so fall back on the longest prefix that is known.
                prefixes = (self.resolve(name, path[:end]) for end in range(len(path), 0, -1))
                target = next((found for found in prefixes if found is not None), name)
                fork = next((at + 1 for at, (a, b) in enumerate(zip(name, target)) if a != b), None)
                if fork:
                    edges[name[:fork]].setdefault(target[:fork], f"{module.file} uses {'::'.join(path)}")
        for source, targets in sorted(edges.items()):
            for target, example in sorted(targets.items()):
                reached = [target]
                for module_name in reached:
                    reached += [step for step in edges[module_name] if step not in reached]
                if source in reached:
                    yield f"{'::'.join(source)} -> {target[-1]} is part of a cycle: {example}"


def problems(package: dict[str, Any], workspace: set[str], root: Path) -> Iterator[str]:
    name = package["name"]
    for dependency in sorted({entry["name"] for entry in package["dependencies"] if entry["kind"] is None}):
        if dependency in TERMINAL_CRATES and LAYERS.get(name, 0) < LAYERS["accelrig"]:
            yield f"depends on {dependency}, which is only for the command line"
        if name in LAYERS and dependency in workspace and LAYERS.get(dependency, sys.maxsize) >= LAYERS[name]:
            yield f"depends on {dependency}, which is not below it"
    for target in package["targets"]:
        if not {"test", "bench", "example", "custom-build"} & set(target["kind"]):
            for cycle in Crate(Path(target["src_path"])).cycles():
                yield cycle.replace(f"{root}/", "")


def main(names: list[str]) -> None:
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    metadata = json.loads(subprocess.check_output(command))
    packages = {package["name"]: package for package in metadata["packages"]}
    if unknown := set(names) - set(packages):
        sys.exit(f"error: the workspace has no package {', '.join(sorted(unknown))}")
    found = [
        f"{name}: {problem}"
        for name in names or packages
        for problem in problems(packages[name], set(packages), Path(metadata["workspace_root"]))
    ]
    if found:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main(sys.argv[1:])
