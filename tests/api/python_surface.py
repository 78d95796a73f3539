"""The package's public names. They are read from its source, so no array library is needed."""

import ast

SPECIAL_METHODS = {"__array__", "__call__", "__enter__", "__exit__", "__getitem__", "__init__"}
SPECIAL_METHODS |= {"__add__", "__mul__", "__neg__", "__sub__", "__truediv__"}
MADE_ONLY_BY_BRIM = {"brim.Plan.__init__", "brim.Program.__init__"}


def body_of(root, module):
    path = root.joinpath(*module.split("."))
    return ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    ).body


def definition(root, module, name):
    body = body_of(root, module)
    conditional = [each for node in body if isinstance(node, ast.If) for each in node.body]
    for node in body + conditional:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return definition(root, node.module, name)
    raise ValueError(f"{module} defines no function or class {name}")


def of_function(name, node):
    """Each optional keyword is a fact of its own, so that a new one is an addition."""
    arguments, found = node.args, {}
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    keywords = list(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))
    for keyword, default in keywords:
        if default:
            found[f"python {name}({keyword.arg}=)"] = ast.unparse(default)
    arguments.kwonlyargs = [keyword for keyword, default in keywords if not default]
    arguments.kw_defaults = [None] * len(arguments.kwonlyargs)
    kinds = "".join(f"{ast.unparse(each)} " for each in node.decorator_list)
    return found | {f"python {name}": f"{kinds}({ast.unparse(arguments)})"}


def members(name, node):
    """Yields the public methods and fields of a class, each after its full name."""
    for member in node.body:
        if isinstance(member, ast.FunctionDef | ast.AnnAssign):
            own = member.name if isinstance(member, ast.FunctionDef) else member.target.id
            is_public = not own.startswith("_") or own in SPECIAL_METHODS
            if is_public and f"{name}.{own}" not in MADE_ONLY_BY_BRIM:
                yield f"{name}.{own}", member


def exported(root):
    """Yields what is in each public module's __all__, after its full name."""
    for path in (root / "brim").rglob("*.py"):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        if "._" in module:
            continue
        (names,) = [
            ast.literal_eval(node.value)
            for node in body_of(root, module)
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        ]
        for name in names:
            yield f"{module}.{name}", definition(root, module, name)


def of_package(root):
    found = {}
    for name, node in exported(root):
        if isinstance(node, ast.FunctionDef):
            found |= of_function(name, node)
            continue
        found[f"python {name}"] = "class"
        for title, member in members(name, node):
            is_field = isinstance(member, ast.AnnAssign)
            found |= {f"python {title}": "field"} if is_field else of_function(title, member)
    return found


def lacks_types(function):
    arguments = [each for each in ast.walk(function.args) if isinstance(each, ast.arg)]
    typed = [each.annotation or each.arg in ("self", "cls") for each in arguments]
    return not (function.returns and all(typed))


def has_docstring(member, owner):
    """A field's follows it. Special methods have the class's, and a setter has its getter's."""
    if isinstance(member, ast.AnnAssign):
        following = owner.body[owner.body.index(member) + 1 :]
        return bool(following) and isinstance(following[0], ast.Expr)
    is_setter = any(ast.unparse(each).endswith(".setter") for each in member.decorator_list)
    return bool(ast.get_docstring(member)) or member.name in SPECIAL_METHODS or is_setter


def omissions(root):
    """Yields a line for each public name that lacks a docstring or types."""
    for name, node in exported(root):
        own = members(name, node) if isinstance(node, ast.ClassDef) else ()
        for title, each in ((name, node), *own):
            if not has_docstring(each, node):
                yield f"{title} has no docstring"
            if isinstance(each, ast.FunctionDef) and lacks_types(each):
                yield f"{title} lacks a type"
