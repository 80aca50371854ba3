"""Turns the statements of `ir.py` into OpenCL C."""

from __future__ import annotations

from collections.abc import Iterator

from clarrays._codegen import ir


def c_term(term: ir.Term) -> str:
    match term:
        case ir.Variable() | ir.Array():
            return term.name
        case ir.Operation(pattern, operands):
            return pattern.format(*map(c_term, operands))
        case ir.Call(function, arguments):
            return f"{function.c_name}({', '.join(map(c_term, arguments))})"
        case ir.Load(array, index) if array.space == "global":
            return array.type.load(array.name, c_term(index))
        case ir.Load(array, index):
            return f"{array.name}[{c_term(index)}]"
    return f"{term:d}"


def c_parameter(parameter: ir.Variable | ir.Array) -> str:
    """Of a function, which only reads memory."""
    if isinstance(parameter, ir.Array):
        return f"__global const {parameter.type.stored} *{parameter.name}"
    return f"{parameter.type.value} {parameter.name}"


def c_block(block: ir.Block) -> str:
    """Indented as the body of a function."""
    return "\n".join(_indented(block))


def _indented(block: ir.Block) -> Iterator[str]:
    return (f"    {line}" for statement in block for line in _lines(statement))


def _lines(statement: ir.Statement) -> list[str]:
    match statement:
        case ir.Declare(ir.Array(name, type, space, size)):
            return [f"{'__local ' * (space == 'local')}{type.value} {name}[{c_term(size)}];"]
        case ir.Declare(target, value, is_constant):
            first = "" if value is None else f" = {c_term(value)}"
            return [f"{'const ' * is_constant}{target.type.value} {target.name}{first};"]
        case ir.Assign(ir.Load(array, index), value) if array.space == "global":
            return [f"{array.type.store(array.name, c_term(index), c_term(value))};"]
        case ir.Assign(target, value):
            return [f"{c_term(target)} = {c_term(value)};"]
        case ir.Do(value):
            return [f"{c_term(value)};"]
        case ir.For(ir.Variable(name, type), start, stop, body, step, unroll):
            advance = f"{name}++" if step == 1 else f"{name} += {step}"
            head = f"for ({type.value} {name} = {c_term(start)}; {name} < {c_term(stop)}; {advance})"
            return [*[f'_Pragma("unroll {unroll}")'] * bool(unroll), f"{head} {{", *_indented(body), "}"]
        case ir.ForLanes(macro, body):
            return [f"{macro} {{", *_indented(body), "}"]
        case ir.While(condition, body):
            return [f"while ({c_term(condition)}) {{", *_indented(body), "}"]
        case ir.If(condition, body, otherwise):
            rest = ["} else {", *_indented(otherwise)] if otherwise else []
            return [f"if ({c_term(condition)}) {{", *_indented(body), *rest, "}"]
        case ir.Return(value):
            return [f"return {c_term(value)};"]
        case ir.Barrier(includes_global):
            return [f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * includes_global});"]
