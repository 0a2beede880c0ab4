"""Calls from compiled code to rules that a table lists. A rule takes only the leading arguments that it names."""

from collections.abc import Mapping
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _signature(typing_context: Any, rule: Any, arguments: Any) -> Any:
    taken = tuple(arguments)[: rule.dispatcher.py_func.__code__.co_argcount]
    return typing_context.resolve_function_type(rule, taken, {})


def _call(context: Any, builder: Any, rule: Any, signature: Any, arguments: Any) -> Any:
    values = cgutils.unpack_tuple(builder, arguments)[: len(signature.args)]
    return context.get_function(rule, signature)(builder, values)


@intrinsic
def call_with(typing_context: Any, rule: Any, arguments: Any) -> Any:
    """`rule(*arguments)`, less the arguments that it does not take."""
    called = _signature(typing_context, rule, arguments)
    return called.return_type(rule, arguments), lambda context, builder, _, values: _call(
        context, builder, rule, called, values[1]
    )


def switch(cases: Mapping[Any, Any], default: Any) -> Any:
    """`call_with(cases.get(key, default), arguments)` as a compiled function of the key and the arguments."""
    rules = [types.Dispatcher(rule) for rule in dict.fromkeys((default, *cases.values()))]

    @intrinsic
    def dispatch(typing_context: Any, key: Any, arguments: Any) -> Any:
        signatures = {rule: _signature(typing_context, rule, arguments) for rule in rules}
        returned = typing_context.unify_types(*(called.return_type for called in signatures.values()))

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = cgutils.alloca_once(builder, context.get_value_type(returned))
            blocks, end = {rule: builder.append_basic_block() for rule in rules}, builder.append_basic_block()
            jump = builder.switch(values[0], blocks[types.Dispatcher(default)])
            for case, rule in cases.items():
                jump.add_case(int(case), blocks[types.Dispatcher(rule)])
            for rule, called in signatures.items():
                builder.position_at_end(blocks[rule])
                value = _call(context, builder, rule, called, values[1])
                builder.store(context.cast(builder, value, called.return_type, returned), result)
                builder.branch(end)
            builder.position_at_end(end)
            return builder.load(result)

        return returned(types.int64, arguments), generate

    return dispatch
