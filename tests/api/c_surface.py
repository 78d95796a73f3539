"""What C programs see of Brim: the headers' declarations, and the libraries' symbols."""

import re
import subprocess
import tempfile
from pathlib import Path

# libbrim.so reaches the simulator through the first. The Fortran compiler makes up the others.
PRIVATE_SYMBOLS = re.compile(r"brim_sim_tables|(?!brim_|TAPP_).*")
OTHER_DIALECT = "BRIM_TAPP_NOHANDLE"


def output_of(*command, source=None):
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def split(text, separator):
    """Cuts at each separator that is outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "({") - (character in ")}")
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [" ".join(part.split()) for part in parts if part.strip()]


def parameter_types(parameters):
    if parameters == "void":
        return parameters
    return ", ".join(re.sub(r" ?\w+$", "", each) for each in split(parameters, ","))


def fields(body):
    """Yields each field's name and type. A nested union counts as one field."""
    for line in split(body, ";"):
        first, *others = split(re.sub(r" \{.*\}", "", line), ",")
        base, declarator = re.fullmatch(r"(.*?) (\**(?:const \**)?\w+(?:\[\d+\])?)", first).groups()
        for each in (declarator, *others):
            stars, name, extent = re.fullmatch(r"(.*?)(\w+)(\[\d+\])?", each).groups("")
            yield name, f"{base} {stars}{extent}".strip()


def facts(declaration):
    """Yields a key, and the format and C expressions that print its value."""
    if match := re.fullmatch(r"typedef struct (\w+) \{(.*)\} \1", declaration):
        name, body = match.groups()
        yield f"struct {name}", "%zu bytes", [f"sizeof({name})"]
        for field, kind in fields(body):
            place = [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
            yield f"field {name}.{field}", f"at %zu, %zu bytes, {kind}", place
    elif match := re.fullmatch(r"(?:typedef )?enum (\w*) ?\{(.*)\} ?\1", declaration):
        for constant in split(match[2], ","):
            name = constant.split()[0]
            yield f"constant {name}", f"%d {match[1]}".strip(), [name]
    elif match := re.fullmatch(r"typedef (.*)\(\*(\w+)\)\((.*)\)", declaration):
        yield f"type {match[2]}", f"{match[1]}(*)({parameter_types(match[3])})", []
    elif match := re.fullmatch(r"typedef ([\w ]+) (\w+)", declaration):
        yield f"type {match[2]}", match[1], []
    elif match := re.fullmatch(r"([\w *]*?)(\w+)\(([^()]*)\)", declaration):
        yield f"function {match[2]}", f"{match[1]}({parameter_types(match[3])})", []
    else:
        raise ValueError(f"{__file__} does not know how to record: {declaration}")


def declarations(include, *flags):
    headers = "".join(f'#include "{path}"\n' for path in sorted(include.rglob("*.h")))
    compiler = ["cc", "-std=c11", "-I", include, *flags, "-x", "c", "-"]
    code, found, is_ours = "", {}, False
    for line in output_of(*compiler, "-E", "-dD", source=headers).splitlines():
        if match := re.match(r'# \d+ "(.*)"', line):
            is_ours = Path(match[1]).is_relative_to(include)
        elif is_ours and (match := re.fullmatch(r"#define (\w+)(\(.*?\))? ?(.*)", line)):
            if match[3]:  # else it is an include guard
                found[f"macro {match[1]}"] = match[2] or match[3].strip()
        elif is_ours:
            code += line + " "
    prints = "".join(
        f'printf("{key}\\t{text}\\n"{"".join(", " + each for each in values)});\n'
        for declaration in split(code.replace("_Bool", "bool"), ";")
        for key, text, values in facts(declaration)
    )
    with tempfile.TemporaryDirectory() as folder:
        source = f"{headers}#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
        output_of(*compiler, "-o", f"{folder}/facts", source=source)
        return found | dict(line.split("\t") for line in output_of(f"{folder}/facts").splitlines())


def of_headers(include):
    usual, other = declarations(include), declarations(include, f"-D{OTHER_DIALECT}")
    return usual | {
        f"{key} with {OTHER_DIALECT}": value
        for key, value in other.items()
        if usual.get(key) != value
    }


def of_libraries(folder):
    return {
        f"symbol {library.stem} {symbol}": "exported"
        for library in folder.glob("libbrim*.so")
        for symbol in output_of("nm", "--dynamic", "--defined-only", "-j", library).split()
        if not PRIVATE_SYMBOLS.fullmatch(symbol)
    }


def of_command(program):
    commands = re.findall(r"^  (\w+) ", output_of(program, "--help"), re.MULTILINE)
    found = {f"command {name}": "present" for name in commands}
    for name in commands:
        text = output_of(program, name, "--help")
        for flags, value in re.findall(r"^ +((?:-\w, )?--?\w[\w-]*)( [A-Z])?", text, re.MULTILINE):
            for flag in flags.split(", "):
                found[f"option {name} {flag}"] = "takes a value" if value else "takes none"
    return found
