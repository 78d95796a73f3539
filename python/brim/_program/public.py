"""brim.program, and the reading of its calls' names. Dynamo traces a call as far as `_record`."""

from collections.abc import Iterable, Mapping
from typing import Any, Never, NoReturn, Self

from brim import _arrays, _contraction, _core, _dtypes, _request, _tracing
from brim._limits import Size, read_count, read_size
from brim._program.runner import Constants, Runner
from brim._program.source import Names, Source, names_of, signature_of
from brim._request import Precision, Tuning
from brim._sparse.tensor import data_in, is_among
from brim._tracing import is_compiling

Arrays = Mapping[str, Any]

_run, _guards = _core.program_run, _arrays.guards


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


class Program:
    """Statements that were prepared by `program`. Any threads may call it at once."""

    def __init__(self, *arguments: Never, **keywords: Never) -> None:
        raise TypeError("a Program is made by brim.program(), which takes its text")

    def _prepare(self, source: Source, gives_tuple: bool, given: Arrays) -> Self:
        signature = signature_of(source)
        constants = Constants({name: given[name] for name in signature.needed if name in given})
        runner = Runner(source._replace(outputs=names_of(signature.outputs)), constants)
        self._runner, self._gives_tuple = runner, gives_tuple
        self._inputs, self._outputs, self._recipes = runner.inputs, runner.outputs, runner.recipes
        self._no_outs = (None,) * len(self._outputs)
        read = names_of(signature.inputs)
        self._constants = tuple(name for name in read if name in given)
        self._accepted = frozenset(name for name in read if name not in given)
        self._guarded = tuple(each.array for each in constants.held.values() if each.library.guard)
        # This finds a wrong device or constant now. The type that integers get waits for a call.
        if all(
            _dtypes.is_computed(each.dtype) and each.library.has_elements(each.array)
            for each in constants.held.values()
        ):
            runner.handle_for(())
        return self

    @property
    def text(self) -> str:
        """The statements, as they were given."""
        return self._runner.source.text

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names that a call must give, in the order of their first use."""
        return self._inputs

    @property
    def constants(self) -> tuple[str, ...]:
        """The names of the constants that the text reads."""
        return self._constants

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the results, in the order that a call gives them."""
        return self._outputs

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """Those of each input and constant where it is first read, and of each other output where
        it is last assigned."""
        signature = self._runner.signature
        tensors = (*signature.outputs, *signature.inputs)
        return {each.name: tuple(label for label, _ in each.modes) for each in tensors}

    def _refuse_names(self, named: Arrays) -> NoReturn:
        for name in named:
            if name in self._constants:
                raise ValueError(f"{name!r} is a constant of the program, so a call cannot give it")
            if name not in self._accepted:
                raise ValueError(
                    f"the program has no input {name!r}; its inputs are {_listed(self._inputs)}"
                )
        missing = [name for name in self._inputs if name not in named]
        hint = "; give 'out' in a dict, as the first argument" if "out" in missing else ""
        raise ValueError(f"the call lacks inputs that the program reads: {_listed(missing)}{hint}")

    def _read_inputs(self, inputs: Arrays | None, named: dict[str, Any]) -> list[Any]:
        if inputs is not None:
            if not isinstance(inputs, Mapping):
                raise TypeError(
                    f"inputs are given by name, as keywords or in a dict, not as a lone "
                    f"{type(inputs).__name__}"
                )
            if twice := [name for name in named if name in inputs]:
                raise ValueError(f"{_listed(twice)} is given both in the dict and as a keyword")
            named = {**inputs, **named}
        values = [named[name] for name in self._inputs if name in named]
        if len(values) < len(self._inputs) or (
            len(values) < len(named) and not all(name in self._accepted for name in named)
        ):
            self._refuse_names(named)
        return values

    def _read_out(self, out: Any) -> tuple[Any, ...]:
        if type(out) is not dict and not isinstance(out, Mapping):
            if self._gives_tuple:
                raise TypeError(f"out must be a dict by name, not a {type(out).__name__}")
            return (out,)
        for name in out:
            if name not in self._outputs:
                raise ValueError(
                    f"the program has no output {name!r}; its outputs are {_listed(self._outputs)}"
                )
        return tuple([out.get(name) for name in self._outputs])

    def _is_sparse(self, values: list[Any], outs: tuple[Any, ...]) -> bool:
        return self._runner.constants.is_sparse or is_among((*values, *outs))

    def _route_sparse(self, values: list[Any], outs: tuple[Any, ...]) -> Any:
        if _contraction.is_for_pytorch((*map(data_in, (*values, *outs)), *self._guarded), None, ()):
            from brim.torch import _sparse_calls

            return _sparse_calls.run_program(self._runner, values, outs)
        return self._runner.run(values, outs)

    def _record(self, values: list[Any], outs: tuple[Any, ...]) -> Any:
        if self._is_sparse(values, outs):
            if _tracing.proxy_among((*values, *outs)) is not None:
                raise RuntimeError("torch.fx cannot trace a program that has a brim.BlockSparse")
            return _tracing.between_graphs(self._route_sparse, values, outs)
        from brim.torch import _program_calls

        return _program_calls.record(self._runner, values, outs)

    def _route(self, values: list[Any], outs: tuple[Any, ...]) -> Any:
        if self._is_sparse(values, outs):
            return self._route_sparse(values, outs)
        if _contraction.is_for_pytorch((*values, *outs, *self._guarded), None, ()):
            from brim.torch import _program_calls

            return _program_calls.run(self._runner, values, outs)
        return self._runner.run(values, outs)

    def __call__(self, inputs: Arrays | None = None, /, *, out: Any = None, **named: Any) -> Any:
        """Runs on inputs that are named by keywords, or by a dict, which can name `out` too.

        `out` is a dict of arrays to write some or all of the outputs to, or one array if the
        program gives one. They may overlap inputs. The first call with each set of layouts plans.
        """
        values = self._read_inputs(inputs, named)
        outs = self._no_outs if out is None else self._read_out(out)
        results = None
        if not is_compiling():
            arrays = (*values, *outs, *self._guarded)
            results = _run(self._recipes, _guards, arrays, len(values), len(outs), None)
        if results is None:
            is_symbolic = _tracing.is_symbolic((*values, *outs))
            results = self._record(values, outs) if is_symbolic else self._route(values, outs)
        return results if self._gives_tuple else results[0]

    def explain(self, inputs: Arrays | None = None, /, *, out: Any = None, **named: Any) -> str:
        """What a call with these arguments would do, for people to read. It runs nothing.

        With no arguments it describes the last call.
        """
        if inputs is None and out is None and not named:
            if (text := self._runner.explain_last()) is not None:
                return text
            if self._inputs:
                raise ValueError(
                    "the program has not been called; give explain() the inputs of a call: "
                    + _listed(self._inputs)
                )
        values = self._read_inputs(inputs, named)
        return self._runner.explain(values, self._no_outs if out is None else self._read_out(out))

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self._inputs) or "no inputs", ", ".join(self._outputs)
        constants = f", with the constants {', '.join(self._constants)}" if self._constants else ""
        return f"<brim.Program from {inputs} to {outputs}{constants}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a program cannot be pickled; call brim.program() where it is needed")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """It never changes, so the copy of a model can share it."""
        return self


def _read_text(text: Any) -> str:
    if not isinstance(text, str):
        raise TypeError(f"a program's text must be a str, not {type(text).__name__}")
    try:
        text.encode()
        position = text.find("\0")
    except UnicodeEncodeError as error:
        position = error.start
    if position >= 0:
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        raise ValueError(
            f"line {line}, character {column}: a program cannot hold {text[position]!r}"
        )
    return text


def _read_outputs(outputs: Any) -> Names:
    if outputs is None or isinstance(outputs, str):
        return () if outputs is None else (outputs,)
    is_ordered = isinstance(outputs, Iterable) and not isinstance(outputs, set | frozenset)
    names = tuple(outputs) if is_ordered else (None,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"outputs is {outputs!r}, but must be a name or a list of names")
    if not names:
        raise ValueError("outputs is empty; with None, the output is the last name assigned")
    return names


def _make_program(text: Any, outputs: Any, constants: Any, *options: Any) -> Program:
    device, precision, tuning, memory_limit, search_effort = options
    if constants is not None and not isinstance(constants, Mapping):
        raise TypeError(f"constants must be a dict by name, not a {type(constants).__name__}")
    _request.precision_code(precision)
    _request.tuning_code(tuning)
    source = Source(
        _read_text(text),
        _read_outputs(outputs),
        None if device is None else str(device),
        precision,
        tuning,
        read_size(memory_limit, "memory_limit"),
        read_count(search_effort, "search_effort"),
    )
    gives_tuple = not (outputs is None or isinstance(outputs, str))
    given = {} if constants is None else constants
    return Program.__new__(Program)._prepare(source, gives_tuple, given)


def program(
    text: str,
    outputs: str | Iterable[str] | None = None,
    constants: Arrays | None = None,
    *,
    device: str | None = None,
    memory_limit: Size = None,
    search_effort: int | None = None,
    tuning: Tuning = None,
    precision: Precision = None,
) -> Program:
    """Prepares statements such as "c[ik] = a[ij] * b[jk]", to be planned and run as a whole.

    A call gives a tuple if `outputs` is a list of names, and else one array: that of the name, or
    by default of the last one assigned. `constants` are inputs that must not change while the
    program lives. It keeps them alive, may keep copies on a GPU, and computes once what depends on
    them alone. Those that the text does not read are ignored. The keywords are those of `plan`.
    """
    arguments = (text, outputs, constants, device, precision, tuning, memory_limit, search_effort)
    if _tracing.is_under_dynamo():
        return _tracing.between_graphs(_make_program, *arguments)
    return _make_program(*arguments)
